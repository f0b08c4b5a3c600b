# Reading these headers takes longer than compiling most of our files, so they are precompiled. GCC crashes on a copy
# that was made at another level of optimization.
function(add_precompiled_headers name optimization)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_compile_options(${name} PRIVATE ${optimization})
  target_link_libraries(${name} PRIVATE fmt_headers re2::re2)
  target_precompile_headers(${name} PRIVATE
    <algorithm> <array> <chrono> <filesystem> <fstream> <functional> <list> <map> <memory> <optional> <set> <span>
    <string> <unordered_map> <variant> <vector> <fmt/format.h> <re2/re2.h> ${ARGN})
endfunction()

foreach(optimization IN ITEMS -Og -O1 -O2)
  add_precompiled_headers(headers${optimization} ${optimization})
endforeach()
if(TORCHTRIAGE_TESTS)
  add_precompiled_headers(test_headers -O0 <gmock/gmock.h> <gtest/gtest.h>)
  target_link_libraries(test_headers PRIVATE GTest::gmock)
endif()

# add_component(NAME OPTIMIZATION [LIBRARY...]) builds the current folder's sources as the library tt_NAME, and
# tests/unit/NAME as the test program NAME_test. Optimizing is most of a build's time, so -Og is for all code that
# neither reads whole logs nor walks whole graphs. It builds faster than -O0, which emits each small template it uses.
function(add_component name optimization)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(tt_${name} STATIC ${sources})
  target_include_directories(tt_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
  target_link_libraries(tt_${name} PUBLIC ${ARGN} fmt_headers nlohmann_json::nlohmann_json re2::re2)
  target_compile_options(tt_${name} PRIVATE ${optimization})
  target_precompile_headers(tt_${name} REUSE_FROM headers${optimization})

  file(GLOB tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/unit/${name}/*.cpp)
  if(TORCHTRIAGE_TESTS AND tests)
    add_executable(${name}_test ${tests})
    target_compile_definitions(${name}_test PRIVATE TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
    set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
    target_compile_options(${name}_test PRIVATE -O0)
    target_precompile_headers(${name}_test REUSE_FROM test_headers)
    target_link_libraries(${name}_test PRIVATE tt_${name} GTest::gmock GTest::gtest_main)
    add_test(NAME ${name} COMMAND ${name}_test)
  endif()
endfunction()

# embed_files(TARGET FUNCTION FOLDER GLOB) compiles the matching files into TARGET, as
# `const torchtriage::EmbeddedFiles& torchtriage::FUNCTION()`, keyed by their path below FOLDER.
function(embed_files target function folder glob)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/${glob})
  list(TRANSFORM files PREPEND ${folder}/ OUTPUT_VARIABLE paths)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp)
  add_custom_command(OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DFUNCTION=${function} -DFOLDER=${folder} "-DFILES=${files}" -DOUTPUT=${output}
            -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${paths} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()
