#include "symptom/spec.hpp"

#include <cstdlib>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "support/errors.hpp"

namespace torchtriage {

std::string Spec::text(const std::string& name) const {
  const auto found = fields.find(name);
  return found == fields.end() ? "" : found->second;
}

double Spec::number(const std::string& name) const { return std::strtod(text(name).c_str(), nullptr); }

Spec Spec::with(const std::string& name, const std::string& value) const {
  Spec changed = *this;
  changed.fields[name] = value;
  if (value.empty()) changed.fields.erase(name);
  return changed;
}

Spec Spec::with(const std::string& name, double value) const {
  return with(name, value == 0 ? "" : fmt::format("{}", value));
}

std::string Spec::json() const {
  return nlohmann::json(fields).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Spec Spec::from_json(const std::string& text) {
  try {
    return {nlohmann::json::parse(text).get<std::map<std::string, std::string>>()};
  } catch (const nlohmann::json::exception& error) {
    throw UsageError(std::string("a repro's symptom or control is damaged: ") + error.what());
  }
}

}  // namespace torchtriage
