cmake_minimum_required(VERSION 3.22)
project(torchtriage VERSION 0.1.0 LANGUAGES CXX)

option(TORCHTRIAGE_TESTS "Build the unit tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

# Each component chooses its own optimization.
set(CMAKE_CXX_FLAGS_RELEASE -DNDEBUG)

include(cmake/Dependencies.cmake)
include(cmake/Components.cmake)

add_subdirectory(minimizer)
add_subdirectory(src)
