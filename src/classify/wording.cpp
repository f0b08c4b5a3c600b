#include "classify/wording.hpp"

#include <algorithm>

#include "classify/rules.hpp"
#include "classify/text.hpp"

namespace torchtriage::classification {
namespace {

constexpr size_t kLongestGist = 600;
constexpr size_t kMostKernels = 32;

std::string rewrite(std::string text, const std::vector<Mapping>& steps) {
  for (const auto& [pattern, replacement] : steps) pattern.replace_all(text, replacement);
  return std::string(trim(text));
}

/// A message may repeat a clause for each dimension or input, and so less often once the program is smaller.
std::string without_repeats(std::string_view text) {
  Lines seen;
  std::string result;
  while (!text.empty()) {
    const size_t end = std::min(text.find(';'), text.size());
    const std::string_view clause = trim(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
    // The first clause begins with the exception's type, so only its end can repeat.
    const auto repeats = [&](std::string_view earlier) { return earlier.ends_with(clause); };
    if (clause.empty() || std::ranges::any_of(seen, repeats)) continue;
    result.append(seen.empty() ? "" : "; ").append(clause);
    seen.push_back(clause);
  }
  return result;
}

}  // namespace

Summary summarize(std::string_view message, std::string_view types) {
  const Lines lines = split_lines(message);
  Summary summary;
  if (lines.empty()) return summary;
  summary.text = summary.lines = lines.front();
  if (summary.text.ends_with(':')) {
    const auto next = std::find_if(lines.begin() + 1, lines.end(), [](std::string_view line) { return !line.empty(); });
    if (next != lines.end()) {
      summary.text.append(" ").append(*next);
      summary.lines.append("\n").append(*next);
    }
  }
  const std::string subject = std::string(types) + '\n' + summary.text;
  for (const DetailRule& rule : rules().details) {
    if (!rule.when.found_in(subject)) continue;
    const auto found = rule.line.match(message);
    if (found.empty() || contains(summary.text, found[1])) continue;
    summary.text.append(summary.text.empty() ? "" : "; ").append(found[1]);
    summary.lines.append("\n").append(found[0]);
  }
  summary.text = rewrite(std::move(summary.text), rules().tidy);
  return summary;
}

std::string normalize(std::string_view summary) {
  return clip(without_repeats(rewrite(std::string(summary), rules().normalize)), kLongestGist);
}

void sign(Failure& failure, std::string_view place, std::string gist) {
  failure.signature = name_of(failure.kind);
  if (!place.empty()) failure.signature.append(" | ").append(place);
  if (!gist.empty()) failure.signature.append(" | ").append(gist);
  failure.gist = std::move(gist);
}

std::vector<std::string> kernels_in(std::string_view text) {
  static const Pattern kernel(R"(\b(?:cpp|triton_[a-z]+)_fused_\w+)");
  std::vector<std::string> names;
  for (auto found = kernel.match(text); !found.empty() && names.size() < kMostKernels; found = kernel.match(text)) {
    if (std::ranges::find(names, found[0]) == names.end()) names.emplace_back(found[0]);
    text.remove_prefix(found[0].data() + found[0].size() - text.data());
  }
  return names;
}

}  // namespace torchtriage::classification
