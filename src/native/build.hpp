#pragma once

#include "native/trace.hpp"

namespace torchtriage {

/// A command of the toolchain, taken apart.
struct Build {
  std::string compiler;
  /// For compiling, with the folders to search for headers; and for linking.
  std::vector<std::string> flags;
  std::vector<std::string> link_flags;
};

/// For a program that uses LibTorch. With `kernel_command`, it compiles with the flags that Inductor chose.
Build libtorch_build(const nlohmann::json& install, const nlohmann::json* kernel_command, bool cuda);

/// The shell command that makes `program` from `source`.
std::string build_command(const Build& build, const std::string& source, const std::string& program);

/// A command as it was run, but on `source` in the working folder, and without the precompiled header of a cache.
std::string replayed_command(const nlohmann::json& command, const std::string& source, const std::string& output);

/// CMakeLists.txt for repro.cpp. One that does not run is built as a library.
std::string cmake_project(const nlohmann::json& install, const Build& build, bool runs);

}  // namespace torchtriage
