#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

namespace torchtriage {

/// The failure cannot be shown without Python. Its text says why.
class NotNative : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What a repro did below Python. docs/protocol.md lists the events.
struct Trace {
  /// The first event, which describes the torch install.
  nlohmann::json install;
  /// Each with its `results`, if it ended.
  std::vector<nlohmann::json> steps;
  /// The toolchain's commands, and the Triton kernels that were handed to it.
  std::vector<nlohmann::json> commands;
  std::vector<nlohmann::json> definitions;
};

/// Throws NotNative if there is none.
Trace read_trace(std::string_view report);

/// The step that failed, last, and the steps that it depends on. Throws NotNative if the failure came between steps.
std::vector<nlohmann::json> steps_to_failure(const Trace& trace);

/// The dtype of a factory's result, if that came from a default other than float32.
std::string dtype_by_default(const nlohmann::json& step);

bool is_triton_kernel(const nlohmann::json& step);

}  // namespace torchtriage
