#include "support/json.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "support/saved_text.hpp"

namespace torchtriage {
namespace {

bool is_deeper(const nlohmann::json& value, int depth) {
  if (!value.is_structured()) return false;
  return depth == 0 ||
         std::any_of(value.begin(), value.end(), [&](const auto& in) { return is_deeper(in, depth - 1); });
}

// Json copies its members as an object grows, and copying recurses, so the depth is measured on the plain kind first.
Json parse_shallow(std::string_view text, bool with_comments) {
  require_shallow(nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/true, with_comments));
  return Json::parse(text, nullptr, /*allow_exceptions=*/true, with_comments);
}

}  // namespace

void require_shallow(const nlohmann::json& value) {
  constexpr int kDeepest = 100;
  if (is_deeper(value, kDeepest)) throw UsageError(fmt::format("its JSON is nested more than {} deep", kDeepest));
}

std::string json_text(const Json& json) {
  return replace_all(json.dump(2, ' ', false, Json::error_handler_t::replace), "##[", "#\\u0023[") + "\n";
}

Json parse_json(std::string_view text) { return parse_shallow(text, false); }

Json parse_commented_json(std::vector<std::string> lines) {
  // No line of JSON begins with #, since its strings end on the line where they begin.
  std::ranges::replace_if(lines, says_nothing, "");
  return parse_shallow(join(lines, "\n"), true);
}

nlohmann::json parse_answer(std::string_view text) { return nlohmann::json::parse(text, nullptr, false); }

}  // namespace torchtriage
