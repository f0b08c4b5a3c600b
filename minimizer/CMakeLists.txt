add_component(minimizer -O1 tt_support)

if(TORCHTRIAGE_TESTS)
  add_executable(search_bench EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tests/bench/search.cpp)
  target_link_libraries(search_bench PRIVATE tt_minimizer)
endif()
