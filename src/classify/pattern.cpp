#include "classify/pattern.hpp"

#include <stdexcept>

#include <re2/re2.h>

namespace torchtriage::classification {

Pattern::Pattern(std::string_view expression)
    : compiled_(std::make_shared<const RE2>("(?m)" + std::string(expression), RE2::Latin1)) {
  if (!compiled_->ok()) throw std::logic_error("bad classifier pattern: " + compiled_->error());
}

bool Pattern::found_in(std::string_view text) const {
  return !compiled_ || compiled_->Match({text.data(), text.size()}, 0, text.size(), RE2::UNANCHORED, nullptr, 0);
}

std::vector<std::string_view> Pattern::match(std::string_view text) const {
  if (!compiled_ || !found_in(text)) return {};
  const int count = compiled_->NumberOfCapturingGroups() + 1;
  std::vector<re2::StringPiece> pieces(count);
  compiled_->Match({text.data(), text.size()}, 0, text.size(), RE2::UNANCHORED, pieces.data(), count);
  std::vector<std::string_view> groups;
  groups.reserve(pieces.size());
  for (const auto& piece : pieces) groups.emplace_back(piece.data(), piece.size());
  return groups;
}

void Pattern::replace_all(std::string& text, std::string_view replacement) const {
  if (compiled_) RE2::GlobalReplace(&text, *compiled_, {replacement.data(), replacement.size()});
}

}  // namespace torchtriage::classification
