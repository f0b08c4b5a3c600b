#include "support/json.hpp"

namespace torchtriage {

std::string json_text(const Json& json) {
  return replace_all(json.dump(2, ' ', false, Json::error_handler_t::replace), "##[", "#\\u0023[") + "\n";
}

Json parse_json(std::string_view text) { return Json::parse(text); }

nlohmann::json parse_answer(std::string_view text) { return nlohmann::json::parse(text, nullptr, false); }

}  // namespace torchtriage
