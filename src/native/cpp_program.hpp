#pragma once

#include "native/trace.hpp"

namespace torchtriage {

/// How ATen calls are written: as `at::add(x, y)`, or as `at::_ops::add_Tensor::call(x, y, 1)`, which reads worse and
/// leaves no overload to choose.
enum class Spelling { plain, exact };

/// A program that takes these steps. It exits with 1 on an exception or a mismatch. Throws NotNative.
std::string cpp_program(const Trace& trace, const std::vector<nlohmann::json>& steps, Spelling spelling);

/// Generated C++ without its Python bindings, and including no file of a cache.
std::string without_python(std::string source, const nlohmann::json& install);

}  // namespace torchtriage
