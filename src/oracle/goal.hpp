#pragma once

#include <string>

#include "minimizer/oracle.hpp"
#include "oracle/worker.hpp"

namespace torchtriage {

struct Ruling {
  Verdict verdict = Verdict::invalid;
  /// What the script printed, with its own sizes and names.
  std::string message;
};

/// What a repro has to show.
struct Goal {
  std::string signature;
  /// Where the compiler is to blame, a repro must also pass without it.
  bool passes_uncompiled = true;
  ClassifyOptions options;

  [[nodiscard]] Ruling judge(const RunResult& compiled) const;
};

std::string_view name_of(Verdict verdict);

}  // namespace torchtriage
