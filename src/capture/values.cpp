#include "capture/values.hpp"

#include <set>

#include <nlohmann/json.hpp>

#include "support/text.hpp"

namespace torchtriage {

using nlohmann::json;

Value read_value(const json& description) {
  Value value;
  if (description.contains("scalar")) {
    value.dtype = "scalar";
    if (description["scalar"].is_null()) return value;
    value.kind = Value::Kind::scalar;
    value.elements = {description["scalar"].get<std::string>()};
    value.formula = description.at("formula");
  }
  if (!description.contains("dtype")) return value;
  value.dtype = description["dtype"];
  // A size that depends on data is unknown until a probe has run.
  for (const char* field : {"sizes", "strides"}) {
    if (std::ranges::any_of(description.at(field), &json::is_null)) return value;
  }
  value.kind = Value::Kind::tensor;
  value.device = description.at("device");
  for (std::size_t i = 0; i < description["sizes"].size(); ++i) {
    value.dims.push_back({description["sizes"][i], description.at("formulas").at(i)});
  }
  value.strides = description["strides"].get<std::vector<std::int64_t>>();
  value.requires_grad = description.at("requires_grad");
  value.leaf = description.at("leaf");
  value.parameter = description.at("parameter");
  value.elements = description.value("elements", value.elements);
  if (description.contains("range")) {
    value.low = description["range"].at(0);
    value.high = description["range"].at(1);
  }
  make_synthetic(value);
  return value;
}

void adopt_value(Value& value, const json& description, const fs::path& folder, Data data) {
  Value real = read_value(description);
  if (real.kind == Value::Kind::opaque) return;
  if (value.kind == Value::Kind::scalar) {
    // Dynamo passes a float as a tensor without dimensions.
    if (real.elements.size() == 1) value.elements = real.elements;
    return;
  }
  real.formula.clear();
  for (std::size_t i = 0; i < real.dims.size(); ++i) {
    const bool matches = real.dims.size() == value.dims.size();
    real.dims[i] = {real.dims[i].size, matches ? value.dims[i].formula : "", matches && value.dims[i].marked};
  }
  real.leaf = value.leaf || !real.requires_grad;
  if (real.is_tensor()) make_synthetic(real);
  if (data == Data::real && real.is_tensor() && !real.varies()) {
    if (!real.elements.empty()) {
      real.fill = Fill::literal;
    } else if (description.contains("file")) {
      real.fill = Fill::saved;
      real.file = folder / description["file"].get<std::string>();
      real.saved_sizes = real.sizes();
    }
  }
  value = std::move(real);
  vary_data(value, data);
}

void vary_data(Value& value, Data data) {
  if (data != Data::synthetic && value.is_tensor() && value.is_inexact() && value.fill == Fill::ones) {
    value.fill = Fill::random;
  }
}

void adopt_probe(Program& program, std::string_view report, const fs::path& folder, Data data) {
  const auto listed = inputs_of(program);
  const std::set<ValueId> inputs(listed.begin(), listed.end());
  for (const std::string_view line : lines_of(report)) {
    const json record = json::parse(line, nullptr, false);
    if (!record.is_array()) continue;
    Value& value = program.values.at(record[0]);
    if (inputs.contains(record[0])) {
      value.elements = record[1].value("elements", value.elements);
    } else {
      adopt_value(value, record[1], folder, data);
    }
  }
}

}  // namespace torchtriage
