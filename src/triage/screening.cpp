#include "triage/screening.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "capture/forms.hpp"
#include "capture/notes.hpp"
#include "classify/traits.hpp"
#include "emit/graph_script.hpp"
#include "support/json.hpp"
#include "support/text.hpp"
#include "symptom/symptom.hpp"

namespace torchtriage {
namespace {

class Screen {
 public:
  Screen(const Job& job, const Capture& capture, Seconds took, Lab& lab)
      : job_(job),
        capture_(capture),
        limit_(std::min(20 * took, Seconds(std::chrono::hours(1))) + std::chrono::minutes(2)),
        lab_(lab) {}

  /// A graph counts as checked only if it could be measured in each way.
  void look_for_costs(const std::vector<FailureClass>& kinds) {
    Coverage coverage;
    for (const Site& site : graphs()) {
      std::optional<std::string> why_not;
      for (const FailureClass kind : kinds) {
        if (const auto problem = measure(site, kind))
          why_not = fmt::format("for {}: {}", name_of(kind), one_line(*problem, 300));
      }
      ++(why_not ? coverage.unchecked["not measured " + *why_not] : coverage.checked);
    }
    for (const auto& [reason, count] : coverage.unchecked) result_.notes.push_back("A graph was " + reason);
    if (coverage.checked == 0) {
      result_.incomplete.push_back("No graph could be checked: " + (coverage.unchecked.empty()
                                                                        ? "none was compiled"
                                                                        : coverage.unchecked.begin()->first));
    }
    std::int64_t others = -coverage.calls();
    for (const ProcessLog& process : capture_.processes()) others += process.calls;
    if (others > 0) coverage.unchecked["each graph is measured once"] = others;
    result_.coverage = coverage;
  }

  void ask_the_users_test() {
    const auto has_program = [](const ProcessLog& process) { return !process.records.programs.empty(); };
    const auto process = std::ranges::find_if(capture_.processes(), has_program);
    if (process == capture_.processes().end()) {
      result_.incomplete.emplace_back("--test needs a Python script that compiles something, and none did");
      return;
    }
    lab_.use(process->interpreter);
    const fs::path script = script_of(process->records.programs.back());
    const auto symptom = symptom_of(FailureClass::custom);
    const auto accepts = [&](const std::string& setting) {
      const fs::path folder = lab_.new_folder("test");
      const std::string line = "export TORCHINDUCTOR_CACHE_DIR=" + shell_quote(folder.string()) + setting + "; " +
                               test_line(job_) + " " + shell_quote(script.string());
      const RunResult run = run_to_end(lab_, ShellRun{folder, line, limit_});
      // Shells, Python and grep all end with 2 if a file is missing, which is no answer about the program.
      if (run.ending.exit_code > 1)
        return ruling_for({Why::invalid, fmt::format("it ended with status {}: {}", run.ending.exit_code.value_or(0),
                                                     one_line(run.output, 300))});
      return symptom->judge({}, run);
    };
    const Ruling compiled = accepts("");
    if (compiled.is_unsure()) result_.incomplete.push_back("--test gave no answer: " + compiled.message);
    if (compiled.verdict != Verdict::same) return;
    const Ruling eager = accepts(" TORCHDYNAMO_DISABLE=1");
    result_.blame = eager.is_unsure() ? Blame::unknown : eager.verdict == Verdict::same ? Blame::user : Blame::compiler;
    const std::vector<Site> sites = graphs();
    const auto shows_it = [&](const Site& site) {
      return ruling_on(site, FailureClass::custom).verdict == Verdict::same;
    };
    const auto found = sites.size() == 1 ? sites.begin() : std::ranges::find_if(sites, shows_it);
    note_failure(found != sites.end() ? *found : Site{&*process, 0, Activity::idle, process->calls},
                 FailureClass::custom, "The command of --test accepts the program");
  }

  Screened take() { return std::move(result_); }

 private:
  fs::path script_of(const ProgramRecord& program) {
    if (!program.of_cells) return program.folder / program.argv.at(0);
    fs::path script = lab_.new_folder("cells") / "notebook.py";
    write_file(script, parse_json(program.modules).at("__main__").at("text").get<std::string>());
    return script;
  }

  /// Ranks compile the same graphs, and one of each is enough.
  [[nodiscard]] std::vector<Site> graphs() const {
    std::vector<Site> sites;
    std::set<std::string> seen;
    for (const ProcessLog& process : capture_.processes()) {
      for (const GraphRecord& graph : process.records.graphs) {
        std::string outline = std::to_string(graph.graph);
        for (const GraphNode& node : graph.nodes) outline += " " + node.target;
        if (graph.exporter.empty() && seen.insert(outline).second)
          sites.push_back({&process, graph.graph, Activity::forward, graph.call});
      }
    }
    return sites;
  }

  [[nodiscard]] std::shared_ptr<const Symptom> symptom_of(FailureClass kind) const {
    return symptom_for({.failure = failure_to_look_for(kind), .test = test_line(job_)});
  }

  /// Of the whole graph, as a script.
  Ruling ruling_on(const Site& site, FailureClass kind) {
    lab_.use(site.process->interpreter);
    const Seen<WorkerFacts> worker = lab_.worker();
    if (const Unsure* doubt = doubt_in(worker)) return ruling_for(*doubt);
    const auto forms = graph_forms(site, failure_to_look_for(kind), std::get<WorkerFacts>(worker).settings);
    const auto whole = std::ranges::find_if(forms, [](const GraphForm& form) { return !form.whole; });
    if (whole == forms.end() || !is_valid(whole->program))
      return {Verdict::invalid, "it cannot be written as a script"};
    const auto outputs = outputs_of(whole->program);
    const auto has_a_gradient = [&](const auto& entry) {
      return entry.second.requires_grad && std::ranges::count(outputs, entry.first) > 0;
    };
    if (site.activity == Activity::backward && std::ranges::none_of(whole->program.values, has_a_gradient))
      return {Verdict::passes};
    const Script script = render(whole->program);
    const auto symptom = symptom_of(kind);
    return symptom->judge(script, run_to_end(lab_, WarmRun{script, {.watch = symptom->watch(script)}, limit_}));
  }

  /// Returns why it could not be measured, if it could not.
  std::optional<std::string> measure(Site site, FailureClass kind) {
    for (const Activity pass : {Activity::forward, Activity::backward}) {
      site.activity = pass;
      Ruling ruling = ruling_on(site, kind);
      // Another process must see it too, since other work on the machine can slow one.
      if (ruling.verdict == Verdict::same) ruling = ruling_on(site, kind);
      if (ruling.verdict == Verdict::passes) continue;
      if (ruling.verdict != Verdict::same) return ruling.message;
      note_failure(site, kind, "C" + ruling.message.substr(ruling.message.find("ompiled takes")));
      break;
    }
    return std::nullopt;
  }

  const Job& job_;
  const Capture& capture_;
  Seconds limit_;
  Lab& lab_;
  Screened result_;
};

}  // namespace

std::string test_line(const Job& job) { return "cd " + shell_quote(job.folder.string()) + " || exit 127; " + job.test; }

Report with_screening(Report report, const Screened& screened) {
  report.incomplete.insert(report.incomplete.end(), screened.incomplete.begin(), screened.incomplete.end());
  if (report.checked) {
    // The counts are those of --check-results, so what was not measured has to be told in words.
    report.notes.insert(report.notes.end(), screened.notes.begin(), screened.notes.end());
  } else {
    report.checked = screened.coverage;
  }
  for (Finding& finding : report.findings) {
    if (traits_of(finding.failure).sign != Sign::own_test || screened.blame.value_or(Blame::unknown) == Blame::unknown)
      continue;
    finding.blame = screened.blame;
    finding.blame_reason = screened.blame == Blame::user ? "the test accepts the program with compilation off too"
                                                         : "the test does not accept the program with compilation off";
  }
  return report;
}

Screened screen(const Job& job, const Capture& capture, Seconds took, Lab& lab) {
  Screen screen(job, capture, took, lab);
  std::vector<FailureClass> costs;
  if (job.check_speed) costs.push_back(FailureClass::slowdown);
  if (job.check_memory) costs.push_back(FailureClass::memory_growth);
  if (!costs.empty()) screen.look_for_costs(costs);
  if (!job.test.empty()) screen.ask_the_users_test();
  return screen.take();
}

}  // namespace torchtriage
