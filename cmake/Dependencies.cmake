# Every library is linked statically, so that the binary runs on a machine that has none of them.
find_package(Threads REQUIRED)
find_package(nlohmann_json 3.10 QUIET)
find_package(fmt 8 QUIET)
find_package(CLI11 QUIET)

set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.74 CONFIG QUIET COMPONENTS filesystem)

find_path(RE2_INCLUDE_DIR re2/re2.h)
find_library(RE2_LIBRARY NAMES libre2.a re2)

# One message names all that is missing, so that one command mends it.
set(missing "")
macro(require found)
  if(NOT ${found})
    string(JOIN " " missing ${missing} ${ARGN})
  endif()
endmacro()
require(nlohmann_json_FOUND nlohmann-json3-dev)
require(fmt_FOUND libfmt-dev)
require(CLI11_FOUND libcli11-dev)
require(Boost_FOUND libboost-dev libboost-filesystem-dev)
require(RE2_LIBRARY libre2-dev)

# link_statically(TARGET PACKAGE NAME...) adds the named libraries of a Debian package to an interface target.
macro(link_statically target package)
  if(NOT TARGET ${target})
    add_library(${target} INTERFACE)
  endif()
  foreach(name IN ITEMS ${ARGN})
    find_library(${name}_LIBRARY lib${name}.a)
    require(${name}_LIBRARY ${package})
    target_link_libraries(${target} INTERFACE ${${name}_LIBRARY})
  endforeach()
endmacro()
link_statically(icu libicu-dev icui18n icuuc)
link_statically(archives libarchive-dev archive)
link_statically(archives zlib1g-dev z)
link_statically(archives libbz2-dev bz2)
link_statically(archives liblzma-dev lzma)
link_statically(archives libzstd-dev zstd)
link_statically(archives liblz4-dev lz4)
link_statically(archives nettle-dev nettle)

if(TORCHTRIAGE_TESTS)
  find_package(GTest QUIET)
  require("TARGET;GTest::gmock" libgtest-dev libgmock-dev)
  enable_testing()
endif()
if(missing)
  message(FATAL_ERROR "Some C++ libraries that torchtriage needs were not found. On Debian or Ubuntu, run:\n"
                      "  sudo apt-get install ${missing}\n")
endif()

# src/support/fmt_library.cpp stands in for the library itself.
add_library(fmt_headers INTERFACE)
target_include_directories(fmt_headers SYSTEM INTERFACE $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)

add_library(re2::re2 UNKNOWN IMPORTED)
set_target_properties(re2::re2 PROPERTIES
  IMPORTED_LOCATION ${RE2_LIBRARY}
  INTERFACE_INCLUDE_DIRECTORIES ${RE2_INCLUDE_DIR}
  INTERFACE_LINK_LIBRARIES Threads::Threads)

# Releases of RE2 since mid-2023 are built on Abseil, whose libraries a static link has to name.
file(STRINGS ${RE2_INCLUDE_DIR}/re2/re2.h re2_abseil_includes REGEX "#include \"absl/")
if(re2_abseil_includes)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(RE2 REQUIRED re2)
  target_link_libraries(re2::re2 INTERFACE -Wl,--start-group ${RE2_STATIC_LDFLAGS} -Wl,--end-group)
endif()
