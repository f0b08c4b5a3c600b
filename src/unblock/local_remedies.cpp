// Remedies that keep a few ops from the compiler, or from each other.

#include <algorithm>

#include <fmt/format.h>
#include <re2/re2.h>

#include "classify/traits.hpp"
#include "support/text.hpp"
#include "unblock/remedies.hpp"

namespace torchtriage {
namespace {

/// Each costs a run of the job.
constexpr std::size_t kMostOfAKind = 4;

/// All of these break the graph, which fullgraph=True forbids and an export cannot do at all.
void offer(Remedies& remedies, const Clues& clues, const PythonFile& file, std::string change, Splices edits,
           const std::string& top = "") {
  if (clues.is_of_an_export) return;
  const auto is_it = [&](const Remedy& other) { return other.change.starts_with(change); };
  if (remedies.size() == kMostOfAKind || std::ranges::any_of(remedies, is_it)) return;
  const Splices whole = with_argument(clues, "fullgraph", "False", true);
  for (const Splices& more : {file.below_imports(top), whole}) edits.insert(edits.end(), more.begin(), more.end());
  remedies.push_back({"", change + (whole.empty() ? "" : ", with fullgraph=False"), std::move(edits)});
}

template <class Visit>
void for_each_own_statement(const Clues& clues, const Visit& visit) {
  for (const SourceLine& line : clues.lines) {
    const PythonFile* file = clues.project.own(line.file);
    const Piece* statement = file == nullptr ? nullptr : file->statement_at(line.line);
    if (statement != nullptr && !statement->scope.empty())
      visit(*file, *statement, fmt::format("{}:{}", clues.project.name_of(file->path), statement->first_line));
  }
}

}  // namespace

Remedies allow_graph_breaks(const Clues& clues) {
  Splices edits = with_argument(clues, "fullgraph", "False", true);
  if (edits.empty() || traits_of(clues.finding.failure).stage != Stage::tracing) return {};
  return {{"", "torch.compile(..., fullgraph=False)", std::move(edits)}};
}

Remedies break_the_graph(const Clues& clues) {
  const std::string line = "torch._dynamo.graph_break()";
  // A break parts ops that fail together. One op fails on either side of it.
  const auto& reduction = clues.finding.reduction;
  if (!reduction || reduction->ops_after < 2 || !is_graph_form(clues.finding.repro.value_or(Repro{}).form)) return {};
  Remedies remedies;
  for_each_own_statement(clues, [&](const PythonFile& file, const Piece& statement, const std::string& place) {
    if (remedies.size() < 2 && file.stands_alone(statement))
      offer(remedies, clues, file, "a graph break before " + place, {file.before(statement, line)});
  });
  // In a chain of ops, the first has nothing before it to be parted from.
  std::ranges::reverse(remedies);
  return remedies;
}

Remedies disable_an_expression(const Clues& clues) {
  static const RE2 kWrite(R"(.*\].*|.*\..*)");
  Remedies remedies;
  for_each_own_statement(clues, [&](const PythonFile& file, const Piece& statement, const std::string& place) {
    const std::string change = "torch.compiler.disable on " + place;
    const std::string code = file.text_of(statement.span);
    const bool writes = statement.kind == "Assign" ? RE2::FullMatch(statement.name, kWrite) : false;
    if (writes && file.stands_alone(statement) && statement.first_line == statement.last_line) {
      offer(remedies, clues, file, change,
            {file.before(statement, "@torch.compiler.disable\ndef uncompiled():"),
             {file.path, statement.span, "    " + code},
             file.after(statement, "uncompiled()")});
    } else if (statement.value) {
      // A bare tuple would end the lambda at its first comma.
      const std::string value = file.text_of(*statement.value);
      const auto is_it = [&](const Piece& call) { return call.kind == "Call" && file.text_of(call.span) == value; };
      const bool is_plain = value.find(',') == std::string::npos || std::ranges::any_of(file.pieces, is_it);
      offer(remedies, clues, file, change,
            {{file.path, *statement.value,
              "torch.compiler.disable(lambda: " + (is_plain ? value : "(" + value + ")") + ")()"}});
    }
  });
  return remedies;
}

Remedies disable_a_callee(const Clues& clues) {
  static const RE2 kLayer(R"(self\.[\w.]+)");
  Remedies remedies;
  for_each_own_statement(clues, [&](const PythonFile& file, const Piece& statement, const std::string& place) {
    const Span value = statement.value.value_or(Span{});
    const auto is_its_call = [&](const Piece& one) {
      return one.kind == "Call" && value.begin <= one.span.begin && one.span.end <= value.end;
    };
    // A statement with one call has been tried whole. In `self.a(self.b(x))`, one of the two can stay compiled.
    if (std::ranges::count_if(file.pieces, is_its_call) < 2) return;
    for (const Piece& call : file.pieces) {
      if (!is_its_call(call)) continue;
      if (!RE2::FullMatch(call.name, kLayer) || !file.text_of(call.span).starts_with(call.name + "(")) continue;
      offer(remedies, clues, file, fmt::format("torch.compiler.disable on {} in {}", call.name, place),
            {{file.path,
              {call.span.begin, call.span.begin + call.name.size()},
              "torch.compiler.disable(" + call.name + ")"}});
    }
  });
  return remedies;
}

Remedies disable_a_function(const Clues& clues) {
  Remedies remedies;
  for_each_own_statement(clues, [&](const PythonFile& file, const Piece& statement, const std::string& /*place*/) {
    const Piece* function = file.function_at(statement.first_line);
    if (function == nullptr) return;
    std::vector<std::string> names = function->scope;
    names.push_back(function->name);
    offer(remedies, clues, file,
          fmt::format("torch.compiler.disable on {} in {}", join(names, "."), clues.project.name_of(file.path)),
          {file.before(*function, "@torch.compiler.disable")});
  });
  return remedies;
}

Remedies disable_in_a_library(const Clues& clues) {
  static const RE2 kModule(R"(.*-packages/([\w/]+?)(?:/__init__)?\.py)");
  Remedies remedies;
  for (const SourceLine& line : clues.lines) {
    // Beyond a line of the user's, a library only calls their code, and would take all of it along.
    if (clues.project.own(line.file) != nullptr) break;
    std::string module;
    const PythonFile* library = RE2::FullMatch(line.file, kModule, &module) ? clues.project.read(line.file) : nullptr;
    const Piece* function = library == nullptr ? nullptr : library->function_at(line.line);
    if (function == nullptr || clues.files.empty()) continue;
    std::vector<std::string> names{replace_all(module, "/", ".")};
    names.insert(names.end(), function->scope.begin(), function->scope.end());
    const std::string name = join(names, ".") + "." + function->name;
    offer(remedies, clues, *clues.files[0], "torch.compiler.disable on " + name, {},
          fmt::format("import {0}\n{1} = torch.compiler.disable({1})", names[0], name));
  }
  return remedies;
}

}  // namespace torchtriage
