#include "triage/target.hpp"

#include <algorithm>

#include "sandbox/interrupt.hpp"
#include "support/text.hpp"
#include "triage/log_file.hpp"

namespace torchtriage {
namespace {

Ending ending_of(const Target& target) {
  // That kill was ours, and says nothing about the program.
  if (target.limit == "output") return {.exit_code = 1};
  return {target.exit_code, target.signal, target.limit == "time", target.limit == "memory"};
}

std::string name_of(Stop stop) {
  return stop == Stop::time ? "time" : stop == Stop::memory ? "memory" : stop == Stop::output ? "output" : "";
}

/// The worker warms up while the target is still on its way to the failure. Returns false if it cannot, which is only
/// worth telling if there turns out to be a failure.
bool warm_worker(Session& session) {
  try {
    const auto interpreter =
        session.worker ? session.worker->interpreter() : Capture::first_interpreter(session.folder.capture());
    if (interpreter) session.worker_for(*interpreter).pump({});
    return true;
  } catch (const std::runtime_error&) {
    session.worker.reset();
    return false;
  }
}

}  // namespace

Classifier run_target(Session& session, Console& out) {
  const Job& job = session.job;
  Command command{job.command,  session.workspace.with_agent(current_environment()),
                  job.folder,   {job.timeout, job.memory, job.max_output},
                  std::nullopt, Input::inherited};
  command.environment["TORCHTRIAGE_CAPTURE"] = session.folder.capture();
  // Its output goes through a pipe now, where Python would hold it back and lose it in a crash.
  command.environment.try_emplace("PYTHONUNBUFFERED", "1");
  if (job.graph_breaks) {
    std::string& logs = command.environment["TORCH_LOGS"];
    if (!mentions(logs, "graph_breaks")) logs += logs.empty() ? "graph_breaks" : ",graph_breaks";
  }
  fs::create_directories(session.folder.capture());

  LogFile log(session.folder.log(), {job.graph_breaks});
  Process process(command, [&](Stream stream, std::string_view bytes) {
    (stream == Stream::out ? out : session.console).relay(bytes);
    log.add(stream, bytes);
  });
  std::optional<Outcome> outcome;
  bool warming = true;
  while (!(outcome = process.poll(std::chrono::milliseconds(100)))) {
    if (interrupt_signal() != 0) process.stop();
    if (warming) warming = warm_worker(session);
  }
  session.report.target = {job.command, outcome->exit_code, outcome->signal, name_of(outcome->stop),
                           outcome->elapsed.count()};
  return log.close();
}

std::vector<Failure> failures_of(Classifier classifier, const Capture& capture, const Target& target, const Job& job) {
  for (const ProcessLog& process : capture.processes()) classifier.feed(process.stacks);
  std::vector<Failure> failures = classifier.finish(ending_of(target));
  if (!failures.empty() && failures[0].kind == FailureClass::unknown && target.limit.empty()) {
    if (const auto hidden = classify(capture.last_traceback()); !hidden.empty()) failures[0] = hidden[0];
  }
  if (target.limit == "output" && failures.at(0).kind == FailureClass::unknown)
    failures[0].message = "The output limit was reached";
  const std::vector<Failure> printed = failures;
  for (const Failure& quiet : capture.quiet_failures({job.graph_breaks})) {
    // A fallback that was printed can read a little differently from its record.
    const auto covers = [&](const Failure& known) {
      constexpr std::size_t kOpening = 40;
      return known.kind == quiet.kind && !known.fatal &&
             known.message.substr(0, kOpening) == quiet.message.substr(0, kOpening);
    };
    if (std::ranges::count(failures, quiet.signature, &Failure::signature) == 0 &&
        std::ranges::none_of(printed, covers)) {
      failures.push_back(quiet);
    }
  }
  std::ranges::stable_partition(failures, &Failure::fatal);
  return failures;
}

}  // namespace torchtriage
