add_component(cli -Og tt_batch tt_explain)

add_executable(torchtriage main.cpp)
target_compile_definitions(torchtriage PRIVATE TORCHTRIAGE_VERSION="${PROJECT_VERSION}")
target_link_libraries(torchtriage PRIVATE tt_cli CLI11::CLI11)
target_compile_options(torchtriage PRIVATE -Og)
target_link_options(torchtriage PRIVATE -static)
install(TARGETS torchtriage RUNTIME DESTINATION bin)
