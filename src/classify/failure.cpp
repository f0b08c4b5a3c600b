#include "classify/failure.hpp"

#include <array>
#include <cstdint>

namespace torchtriage {
namespace {

constexpr std::array<std::string_view, 20> kClassNames{
    "missing_grad_fn", "mutation_fallback", "non_tensor_op",  "codegen_segfault", "codegen_error",
    "runtime_crash",   "runtime_error",     "wrong_result",   "compile_hang",     "unsupported_python",
    "dynamo_error",    "autograd_error",    "inductor_error", "export_error",     "fallback",
    "environment",     "out_of_memory",     "timeout",        "user_error",       "unknown"};
static_assert(kClassNames.size() == static_cast<size_t>(FailureClass::unknown) + 1);

}  // namespace

std::string_view name_of(FailureClass kind) { return kClassNames.at(static_cast<size_t>(kind)); }

std::string_view name_of(Phase phase) { return phase == Phase::forward ? "forward" : "backward"; }

std::optional<FailureClass> parse_failure_class(std::string_view name) {
  for (size_t i = 0; i < kClassNames.size(); ++i) {
    if (kClassNames[i] == name) return static_cast<FailureClass>(i);
  }
  return std::nullopt;
}

// FNV-1a rather than std::hash, because users keep fingerprints in files.
bool is_textless(const Failure& failure) {
  return failure.kind == FailureClass::wrong_result || failure.kind == FailureClass::compile_hang ||
         (failure.kind == FailureClass::runtime_crash && failure.exception.empty());
}

std::string fingerprint_of(std::string_view signature) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : signature) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  hash ^= hash >> 48;
  std::string digits(12, '0');
  for (char& digit : digits) {
    digit = "0123456789abcdef"[hash & 15];
    hash >>= 4;
  }
  return digits;
}

}  // namespace torchtriage
