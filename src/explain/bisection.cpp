#include <fmt/format.h>

#include "explain/experiments.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;

std::vector<json> told_in(std::string_view output) {
  constexpr std::string_view kMark = "torchtriage bisector: ";
  std::vector<json> told;
  for (const std::string_view line : lines_of(output)) {
    if (!line.starts_with(kMark)) continue;
    if (json value = parse_answer(line.substr(kMark.size())); !value.is_discarded()) told.push_back(std::move(value));
  }
  return told;
}

Script limited(const Bench& bench, const std::string& backend, const std::string& subsystem, std::size_t enabled) {
  const std::string name = python_quote(backend);
  return with_prelude(bench.repro(), fmt::format("_vary.override(backend={0})\n_vary.bisect({0}, {1}, {2})", name,
                                                 python_quote(subsystem), enabled));
}

/// The application of a subsystem without which, and all later ones, the repro passes.
std::string guilty_step(Bench& bench, const std::string& backend, const std::string& subsystem) {
  const auto steps = told_in(bench.output(limited(bench, backend, subsystem, INT_MAX)));
  if (steps.empty()) return "";
  std::size_t harmless = 0;
  std::size_t enough = steps.size();
  while (enough - harmless > 1) {
    const std::size_t middle = (harmless + enough) / 2;
    (bench.outcome(limited(bench, backend, subsystem, middle)) == "fails" ? enough : harmless) = middle;
  }
  return steps[enough - 1].is_string() ? one_line(steps[enough - 1].get<std::string>(), 200) : "";
}

}  // namespace

// The bisector's own driver runs all in one process, which a crash would end, and takes any error for the same one. So
// its list of subsystems and its switches are used, and the verdicts are ours.
void bisect(Bench& bench, Explanation& explanation) {
  const auto first = std::ranges::find_if(
      explanation.ablation, [](const Experiment& one) { return one.subject == "backend" && one.outcome == "fails"; });
  if (first == explanation.ablation.end()) {
    explanation.no_subsystem = "it fails with none of the backends that the bisector knows";
    return;
  }
  const std::string& backend = first->value;
  if (backend == "eager" || backend == "aot_eager") {
    explanation.subsystem = backend == "eager" ? "eager: Dynamo" : "aot_eager: AOTAutograd";
    return;
  }
  const std::string listing = "_vary.list_subsystems(" + python_quote(backend) + ")\nraise SystemExit";
  const auto subsystems = told_in(bench.output(with_prelude({}, listing)));
  if (subsystems.empty()) {
    explanation.no_subsystem = "this release has no compiler bisector";
    return;
  }
  std::vector<Script> scripts;
  scripts.reserve(subsystems.size());
  for (const json& subsystem : subsystems) scripts.push_back(limited(bench, backend, subsystem.at("name"), 0));
  const auto outcomes = bench.outcomes(scripts);
  const auto cure = std::ranges::find(outcomes, "passes");
  if (cure == outcomes.end()) {
    explanation.no_subsystem = "it fails in " + backend + " whichever of the bisector's subsystems is off";
    return;
  }
  const json& guilty = subsystems[static_cast<std::size_t>(cure - outcomes.begin())];
  const std::string name = guilty.at("name");
  explanation.subsystem = backend + ": " + name;
  if (guilty.at("repeats") == true) explanation.step = guilty_step(bench, backend, name);
}

}  // namespace torchtriage
