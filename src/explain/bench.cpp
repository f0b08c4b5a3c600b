#include "explain/bench.hpp"

#include <re2/re2.h>

#include "explain/releases.hpp"
#include "support/errors.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {
namespace {

WorkerFacts ready_worker(Lab& lab) {
  const Seen<WorkerFacts> worker = lab.worker();
  if (const Unsure* doubt = doubt_in(worker)) throw std::runtime_error(doubt->detail);
  return std::get<WorkerFacts>(worker);
}

}  // namespace

Script with_prelude(Script script, const std::string& statements) {
  static const RE2 kImport(R"((?m)^((?:import|from) torch\b))");
  re2::StringPiece first;
  const std::size_t at = RE2::PartialMatch(script.text, kImport, &first) ? first.data() - script.text.data() : 0;
  script.text.insert(at, "import torch\nfrom torchtriage_agent import variation as _vary\n" + statements + "\n");
  return script;
}

Bench::Bench(Lab& lab, const Finding& finding, const fs::path& folder, unsigned jobs, Lab::Clock::time_point deadline)
    : repro_(read_repro(folder, finding.repro.value())),
      runs_(runs_for(finding)),
      cache_(lab.new_folder("verdicts") / "verdicts"),
      trials_(lab, ready_worker(lab), cache_, {stored_criterion(finding, folder).symptom}, {jobs, kReproLimit}),
      fresh_(trials_.symptom().takes_time()),
      deadline_(deadline) {
  trials_.repeat({runs_, 1});
  trials_.stop_at(deadline);
  if (!fresh_ && outcome(with_prelude(repro_, "")) == "fails") return;
  fresh_ = true;
  if (const std::string now = outcome(with_prelude(repro_, "")); now != "fails") {
    throw UsageError((folder / finding.repro->python).string() + " no longer fails as it did: " + now);
  }
}

std::vector<std::string> Bench::outcomes(const std::vector<Script>& scripts) {
  if (!fresh_) return in_the_worker(scripts);
  std::vector<std::string> found;
  found.reserve(scripts.size());
  for (const Script& script : scripts) {
    if (trials_.lab().now() > deadline_) throw SearchStopped();
    found.push_back(outcome_of(Verifier(trials_.lab(), script, trials_.criterion(), kReproLimit).finish(runs_)));
  }
  return found;
}

std::vector<std::string> Bench::in_the_worker(const std::vector<Script>& scripts) {
  for (const Script& script : scripts) trials_.announce(script);
  std::vector<std::string> found;
  found.reserve(scripts.size());
  for (const Script& script : scripts) {
    const Verdict verdict = trials_.judge(script);
    const Ruling& ruling = trials_.last_ruling();
    found.push_back(verdict == Verdict::same     ? "fails"
                    : verdict == Verdict::passes ? "passes"
                    : ruling.is_unsure()         ? ruling.message
                                                 : "it fails in another way: " + ruling.message);
  }
  return found;
}

std::string Bench::output(const Script& script) {
  if (!fresh_) return trials_.run(script, {Mode::compiled}).output;
  return Verifier(trials_.lab(), script, trials_.criterion(), kReproLimit).finish(1).output;
}

}  // namespace torchtriage
