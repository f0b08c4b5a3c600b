#pragma once

#include <chrono>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

#include "report/markup.hpp"

namespace torchtriage {

/// The errno of the first write to stdout that lost something, or 0.
int stdout_error();

/// To stdout as it stands, for the one text that is meant to hold workflow commands.
void print_unguarded(std::string_view text);

/// One output stream. On a terminal it has colour and a live line; in a pipe it has plain lines only.
class Console {
 public:
  enum class Style { bold, dim, red, green, yellow };

  explicit Console(std::FILE* stream);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear(); }

  [[nodiscard]] std::string styled(Style style, std::string_view text) const;

  /// Prints whole lines.
  void print(std::string_view text);
  /// Passes a program's bytes through. On GitHub Actions, none of them can form a workflow command.
  void relay(std::string_view bytes);

  /// Shows what is going on, with the time so far. A pipe gets a line for each new step, which is the part of
  /// `milestone` before a colon, and for progress within one now and then.
  void status(const std::string& milestone, const std::string& detail = "");
  void clear();

 private:
  std::FILE* stream_;
  bool terminal_;
  bool colour_;
  std::optional<CommandGuard> guard_;
  bool mid_line_ = false;
  std::string shown_;
  std::string milestone_;
  std::chrono::seconds printed_at_{};
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
};

}  // namespace torchtriage
