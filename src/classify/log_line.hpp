#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace torchtriage::classification {

/// A line without the prefixes that launchers, loggers, CI systems and Markdown put before it.
struct LogLine {
  /// Trimmed, because pasting loses indentation and so nothing may depend on it.
  std::string_view text;
  /// Tells interleaved writers apart: ranks, worker processes and PyTorch's logging statements.
  uint64_t writer = 0;
  /// Stands for names in brackets, such as `[pod/train-0]`, which may be those of writers too.
  uint64_t tag = 0;
  std::optional<int> rank;
  /// The level letter of PyTorch's logger; 0 on other lines.
  char level = 0;
  /// The number of `>` marks.
  int quote_depth = 0;
};

/// Removes the prefixes that mean something or that only some lines have: ranks, PyTorch's levels, times and quoting.
/// Margins finds all others. Runs on every line of a log, and so uses no regular expression.
LogLine strip_prefixes(std::string_view text);

enum class ExceptionShape { none, possible, certain };

/// How much a line looks like the `module.Type: message` that ends a traceback.
ExceptionShape exception_shape(std::string_view text);

}  // namespace torchtriage::classification
