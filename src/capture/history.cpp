#include "capture/history.hpp"

#include <re2/re2.h>

#include "support/text.hpp"

namespace torchtriage {
namespace {

/// An input's dimension, or the input itself if it is a number.
struct Place {
  std::size_t placeholder;
  std::optional<std::size_t> dim;
};

/// Where the value of each of the compiler's symbols can be read. Tensors are preferred.
std::map<std::string, Place> places_of(const ReadGraph& graph) {
  static const RE2 kName(R"([A-Za-z_]\w*)");
  std::map<std::string, Place> places;
  for (std::size_t i = 0; i < graph.placeholders.size(); ++i) {
    const Value& input = graph.program.values.at(graph.placeholders[i]);
    if (RE2::FullMatch(input.formula, kName)) places.try_emplace(input.formula, Place{i});
    for (std::size_t dim = 0; dim < input.dims.size(); ++dim) {
      if (!RE2::FullMatch(input.dims[dim].formula, kName)) continue;
      Place& place = places.try_emplace(input.dims[dim].formula, Place{i, dim}).first->second;
      if (!place.dim) place = {i, dim};
    }
  }
  return places;
}

std::vector<std::string> values_at(const ReadGraph& graph, const Place& place, const std::vector<Call>& calls) {
  const auto read = [&](const Value& input) -> std::optional<std::string> {
    if (place.dim && *place.dim < input.dims.size()) return std::to_string(input.dims[*place.dim].size);
    if (!place.dim && input.elements.size() == 1) return input.elements[0];
    return std::nullopt;
  };
  const std::string last = read(graph.program.values.at(graph.placeholders[place.placeholder])).value();
  std::vector<std::string> values;
  for (const Call& call : calls) {
    const auto found = call.find(graph.sources[place.placeholder]);
    values.push_back(found == call.end() ? last : read(found->second).value_or(last));
  }
  return values.empty() ? std::vector{last} : values;
}

void read_sizes_from_tensors(ReadGraph& graph, const std::map<std::string, Place>& places) {
  Program& program = graph.program;
  const auto uses = count_uses(program);
  for (const ValueId id : graph.placeholders) {
    const auto place = places.find(program.values.at(id).formula);
    if (place == places.end() || !place->second.dim || !uses.contains(id)) continue;
    const Op size{.id = new_op_id(program),
                  .target = "size",
                  .method = true,
                  .args = {Expr::of_value(graph.placeholders[place->second.placeholder]),
                           Expr::of_integer(static_cast<std::int64_t>(*place->second.dim))},
                  .results = {id}};
    program.ops.insert(program.ops.begin(), size);
  }
}

}  // namespace

Call read_call(const GraphRecord& graph, const Descriptions* arguments) {
  Call call;
  for (const auto& [source, number] : graph.scalars) call[source] = {.kind = Value::Kind::scalar, .elements = {number}};
  const Descriptions& described = arguments != nullptr ? *arguments : graph.arguments;
  std::size_t next = 0;
  for (const GraphNode& node : graph.nodes) {
    if (node.kind == GraphNode::Kind::input && next < described.size()) call[node.source] = described[next++].value;
  }
  return call;
}

void apply_history(ReadGraph& graph, const std::vector<Call>& calls) {
  Program& program = graph.program;
  const auto places = places_of(graph);
  read_sizes_from_tensors(graph, places);

  std::map<std::string, std::string> replacements;
  for (const auto& [symbol, place] : places) {
    const auto values = values_at(graph, place, calls);
    replacements[symbol] = values.back();
    if (std::ranges::count(values, values.back()) == std::ssize(values)) continue;
    const std::size_t count = program.symbols.size();
    replacements[symbol] = count < 3 ? std::string(1, "nmk"[count]) : "n" + std::to_string(count);
    program.symbols.push_back({replacements[symbol], values});
  }

  // Empty if the formula is constant, or needs more than Python's arithmetic.
  const auto rewrite = [&](std::string formula) -> std::string {
    static const RE2 kArithmetic(R"((?:[\d\s.+*/%()-]|\b[nmk]\d*\b)+)");
    if (formula.empty()) return formula;
    for (const auto& [symbol, replacement] : replacements) formula = replace_word(formula, symbol, replacement);
    const auto appears = [&](const Symbol& symbol) { return mentions(formula, symbol.name); };
    return std::ranges::any_of(program.symbols, appears) && RE2::FullMatch(formula, kArithmetic) ? formula : "";
  };
  const bool all_dynamic = program.arguments.contains("dynamic") && program.arguments["dynamic"] == "True";
  for (auto& [id, value] : program.values) {
    value.argument = !value.formula.empty();
    value.formula = rewrite(value.formula);
    for (Dim& dim : value.dims) {
      const bool symbolic = !dim.formula.empty();
      dim.formula = rewrite(dim.formula);
      dim.marked = symbolic && dim.formula.empty() && !all_dynamic;
    }
    if (value.varies() && value.fill >= Fill::literal) make_synthetic(value);
  }
}

}  // namespace torchtriage
