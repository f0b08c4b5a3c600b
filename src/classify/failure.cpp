#include "classify/failure.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

namespace torchtriage {
std::string_view name_of(Phase phase) { return phase == Phase::forward ? "forward" : "backward"; }

std::string same_bug_key(const Failure& failure) {
  return failure.signature + "\n" + failure.detail + "\n" + failure.spot;
}

bool is_textless(const Failure& failure) {
  return failure.kind == FailureClass::wrong_result || failure.kind == FailureClass::compile_hang ||
         (failure.kind == FailureClass::runtime_crash && failure.exception.empty());
}

void add_tests(Failure& failure, const std::vector<std::string>& tests) {
  for (const std::string& test : tests) {
    if (std::ranges::count(failure.tests, test) == 0) failure.tests.push_back(test);
  }
}

bool signature_names_the_bug(const Failure& failure) {
  using enum FailureClass;
  // The class in the signature is the one from before any experiment.
  const auto first = parse_failure_class(std::string_view(failure.signature).substr(0, failure.signature.find(' ')));
  constexpr std::array kVague{missing_grad_fn, codegen_segfault, runtime_crash, wrong_result,
                              compile_hang,    out_of_memory,    timeout,       user_error,
                              unknown,         slowdown,         memory_growth, custom};
  return std::ranges::count(kVague, first.value_or(unknown)) == 0;
}

// FNV-1a rather than std::hash, because users keep fingerprints in files.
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
