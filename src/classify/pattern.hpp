#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace re2 {
class RE2;
}

namespace torchtriage::classification {

/// A regular expression over bytes, in which ^ and $ match at every line.
class Pattern {
 public:
  /// Matches any text: the condition that a rule leaves out.
  Pattern() = default;
  explicit Pattern(std::string_view expression);

  bool is_set() const { return compiled_ != nullptr; }
  bool found_in(std::string_view text) const;
  /// The first match and then its groups, as views of `text`; empty if there is none.
  std::vector<std::string_view> match(std::string_view text) const;
  /// `replacement` may name groups as \1.
  void replace_all(std::string& text, std::string_view replacement) const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace torchtriage::classification
