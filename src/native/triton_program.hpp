#pragma once

#include "native/trace.hpp"

namespace torchtriage {

/// A Python script that takes these steps, launching the Triton kernels itself. Throws NotNative.
std::string triton_program(const std::vector<nlohmann::json>& steps);

/// For a kernel that does not compile: a script that launches it on made-up arguments.
std::string triton_launch(const nlohmann::json& definition);

}  // namespace torchtriage
