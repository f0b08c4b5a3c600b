#include "capture/values.hpp"

#include <set>

#include "support/text.hpp"

namespace torchtriage {

void adopt_value(Value& value, const Description& description, const fs::path& folder, Data data) {
  Value real = description.value;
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
  real.held = value.held;
  real.leaf = value.leaf || !real.requires_grad;
  if (real.is_tensor()) make_synthetic(real);
  if (data == Data::real && real.is_tensor() && !real.varies()) {
    if (!real.elements.empty()) {
      real.fill = Fill::literal;
    } else if (!description.file.empty()) {
      real.fill = Fill::saved;
      real.file = folder / description.file;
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
    const auto probed = read_probed(line);
    if (!probed) continue;
    const auto& [id, description] = *probed;
    Value& value = program.values.at(id);
    if (!inputs.contains(id)) {
      adopt_value(value, description, folder, data);
    } else if (description.value.is_tensor() && !description.value.elements.empty()) {
      value.elements = description.value.elements;
    }
  }
}

}  // namespace torchtriage
