#include "unblock/remedies.hpp"

#include <algorithm>

#include "capture/questions.hpp"
#include "capture/source_forms.hpp"
#include "capture/trail.hpp"
#include "support/text.hpp"
#include "symptom/control.hpp"

namespace torchtriage {
namespace {

bool is_same_place(const SourceLine& one, const SourceLine& other) {
  return one.file == other.file && one.line == other.line;
}

/// A repro that came from source or from many lines has no origins, and then the names of its ops have to do.
bool is_guilty(const GraphNode& node, const Repro& repro) {
  if (repro.origins.empty()) {
    return std::ranges::any_of(
        repro.ops, [&](const std::string& op) { return node.target == op || node.target.ends_with("." + op); });
  }
  // A guilty line may also call other code, whose ops have lines of their own.
  const SourceLine* origin = origin_in(node.lines);
  return origin != nullptr &&
         std::ranges::any_of(repro.origins, [&](const SourceLine& one) { return is_same_place(one, *origin); });
}

/// The stacks that led to the guilty ops, outermost frame first.
std::vector<std::vector<SourceLine>> guilty_stacks(const Finding& finding, const Site& site) {
  std::vector<std::vector<SourceLine>> stacks;
  if (finding.cause && finding.cause->line) stacks.push_back({*finding.cause->line});
  const Repro repro = finding.repro.value_or(Repro{});
  for (const GraphRecord& graph : site.process->records.graphs) {
    for (const GraphNode& node : graph.nodes) {
      if (is_guilty(node, repro) && std::ranges::count(stacks, node.lines) == 0) stacks.push_back(node.lines);
    }
  }
  for (const SourceLine& origin : repro.origins) stacks.push_back({origin});
  stacks.push_back(trail_of(site, finding.failure));
  return stacks;
}

/// The lines of the graph's first and last op. A failure that lies in what enters or leaves the graph, such as a
/// special tensor or gradient, has no guilty op.
std::vector<SourceLine> border_of(const Site& site) {
  const auto& graphs = site.process->records.graphs;
  const GraphRecord* graph = site.graph != 0 || graphs.empty() ? graph_at(site) : &graphs.back();
  if (graph == nullptr) return {};
  std::vector<SourceLine> lines;
  for (const GraphNode& node : graph->nodes) {
    const auto outermost = std::ranges::find_if_not(node.lines, is_in_torch);
    if (is_an_op(node) && outermost != node.lines.end()) lines.push_back(*outermost);
  }
  return lines.empty() ? lines : std::vector{lines.front(), lines.back()};
}

}  // namespace

Clues clues_to(const Finding& finding, const Site& site, Project& project) {
  Clues clues{finding, project};
  clues.is_of_an_export = compiler_at(site, finding.failure) != Compiler::dynamo;
  std::vector<std::vector<SourceLine>> stacks = guilty_stacks(finding, site);
  std::vector<SourceLine> outermost_first = finding.failure.stack;
  if (const auto compiled = compiled_function(site)) outermost_first.push_back(*compiled);
  for (auto& stack : stacks) {
    std::erase_if(stack, is_in_torch);
    outermost_first.insert(outermost_first.end(), stack.begin(), stack.end());
  }
  const auto add = [&](const SourceLine& line) {
    const auto is_it = [&](const SourceLine& other) { return is_same_place(other, line); };
    if (line.function != "<module>" && std::ranges::none_of(clues.lines, is_it)) clues.lines.push_back(line);
  };
  // The innermost line of each stack, then the line that called it, and so on.
  while (std::erase(stacks, std::vector<SourceLine>()), !stacks.empty()) {
    for (auto& stack : stacks) {
      add(stack.back());
      stack.pop_back();
    }
  }
  if (!finding.repro || finding.repro->origins.empty()) std::ranges::for_each(border_of(site), add);
  for (const SourceLine& frame : outermost_first) {
    const PythonFile* file = project.own(frame.file);
    if (file != nullptr && std::ranges::count(clues.files, file) == 0) clues.files.push_back(file);
  }
  return clues;
}

const std::vector<RemedyKind>& remedy_kinds() {
  static const std::vector<RemedyKind> kKinds{{"fullgraph", allow_graph_breaks},
                                              {"argument", export_without_dynamo},
                                              {"graph_break", break_the_graph},
                                              {"disable_library", disable_in_a_library},
                                              {"disable_call", disable_an_expression},
                                              {"disable_call", disable_a_callee},
                                              {"setting", drop_a_setting},
                                              {"flag", set_a_flag},
                                              {"argument", change_an_argument},
                                              {"disable_function", disable_a_function},
                                              {"backend", change_the_backend}};
  return kKinds;
}

}  // namespace torchtriage
