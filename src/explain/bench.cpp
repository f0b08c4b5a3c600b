#include "explain/bench.hpp"

#include <re2/re2.h>

#include "explain/releases.hpp"
#include "support/errors.hpp"

namespace torchtriage {
namespace {

Goal without_control(Goal goal) {
  goal.passes_uncompiled = false;
  return goal;
}

Worker& warm_worker(Session& session, const Interpreter& interpreter) {
  Worker& worker = session.worker_for(interpreter);
  worker.warm_inductor();
  return worker;
}

}  // namespace

Script with_prelude(Script script, const std::string& statements) {
  static const RE2 kImport(R"((?m)^((?:import|from) torch\b))");
  re2::StringPiece first;
  const std::size_t at = RE2::PartialMatch(script.text, kImport, &first) ? first.data() - script.text.data() : 0;
  script.text.insert(at, "import torch\nfrom torchtriage_agent import variation as _vary\n" + statements + "\n");
  return script;
}

Bench::Bench(Session& session, const Finding& finding, const Interpreter& interpreter)
    : session_(session),
      interpreter_(interpreter),
      repro_(read_repro(session.folder.name(), finding.repro.value())),
      goal_(without_control(stored_goal(finding, session.folder.name()))),
      runs_(runs_for(finding)),
      cache_(session.workspace.new_folder("verdicts") / "verdicts"),
      trials_(session.workspace, warm_worker(session, interpreter), cache_, goal_, {session.effort.jobs, kReproLimit}) {
  trials_.repeat({runs_, 1});
  trials_.wait_for_worker();
  if (outcome(with_prelude(repro_, "")) == "fails") return;
  fresh_ = true;
  if (const std::string now = outcome(with_prelude(repro_, "")); now != "fails") {
    throw UsageError((session.folder.name() / finding.repro->python).string() + " no longer fails as it did: " + now);
  }
}

std::vector<std::string> Bench::outcomes(const std::vector<Script>& scripts) {
  if (!fresh_) return in_the_worker(scripts);
  std::vector<std::string> found;
  found.reserve(scripts.size());
  for (const Script& script : scripts) {
    found.push_back(
        outcome_of(Verifier(session_.workspace, interpreter_, script, goal_, kReproLimit, trials_.worker().cache())
                       .finish(runs_)));
  }
  return found;
}

std::vector<std::string> Bench::in_the_worker(const std::vector<Script>& scripts) {
  for (const Script& script : scripts) trials_.announce(script);
  std::vector<std::string> found;
  found.reserve(scripts.size());
  for (const Script& script : scripts) {
    const Verdict verdict = trials_.judge(script);
    found.push_back(verdict == Verdict::same        ? "fails"
                    : verdict == Verdict::passes    ? "passes"
                    : verdict == Verdict::timed_out ? "it ran out of time"
                                                    : "it fails in another way: " + trials_.ruling_on(script).message);
  }
  return found;
}

std::string Bench::output(const Script& script) {
  if (!fresh_) return trials_.run(script, {Worker::Mode::compiled}).output;
  return Verifier(session_.workspace, interpreter_, script, goal_, kReproLimit, trials_.worker().cache())
      .finish(1)
      .output;
}

}  // namespace torchtriage
