add_component(cli -Og tt_batch tt_unblock)

add_executable(torchtriage main.cpp)
target_compile_definitions(torchtriage PRIVATE TORCHTRIAGE_VERSION="${PROJECT_VERSION}")
target_link_libraries(torchtriage PRIVATE tt_cli CLI11::CLI11)
target_compile_options(torchtriage PRIVATE -Og)
target_link_options(torchtriage PRIVATE -static)
# ICU mentions dlopen for plug-ins, which it never loads here, and a static link would warn of that.
target_link_options(torchtriage PRIVATE LINKER:--wrap=dlopen,--defsym=__wrap_dlopen=0)
install(TARGETS torchtriage RUNTIME DESTINATION bin)
