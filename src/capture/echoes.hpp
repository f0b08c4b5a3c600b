#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "classify/traits.hpp"

namespace torchtriage {

/// Knows a recorded failure again in what pytest or IPython printed, which differs a little and may be cut short.
class Echoes {
 public:
  void add(const Failure& recorded, const std::string& traceback) {
    gists_.insert(recorded.gist);
    if (recorded.user_line) places_.emplace(recorded.exception, recorded.user_line->code);
    tracebacks_.push_back(traceback);
  }

  [[nodiscard]] bool empty() const { return tracebacks_.empty(); }

  bool holds(const Failure& printed) {
    if (!printed.fatal) return false;
    if (gists_.contains(printed.gist)) return true;
    // Under --tb=no, only a line of the summary is left.
    if (printed.exception.empty()) return is_unexplained(printed) && printed.message.starts_with("FAILED ");
    if (printed.user_line && places_.contains({printed.exception, printed.user_line->code})) return true;
    // Under --tb=line, only the outermost exception.
    return printed.stack.empty() && is_mentioned(printed.exception);
  }

 private:
  bool is_mentioned(const std::string& exception) {
    const auto [entry, is_new] = mentioned_.try_emplace(exception);
    const auto has_it = [&](std::string_view text) { return text.find(exception) != std::string_view::npos; };
    if (is_new) entry->second = std::ranges::any_of(tracebacks_, has_it);
    return entry->second;
  }

  std::set<std::string> gists_;
  std::set<std::pair<std::string, std::string>> places_;
  std::vector<std::string_view> tracebacks_;
  std::map<std::string, bool> mentioned_;
};

}  // namespace torchtriage
