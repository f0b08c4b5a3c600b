#include "unblock/tryout.hpp"

#include <algorithm>
#include <set>

#include "capture/failures.hpp"
#include "capture/questions.hpp"
#include "capture/trail.hpp"
#include "classify/traits.hpp"
#include "triage/lookout.hpp"

namespace torchtriage {
namespace {

/// So many calls after the failing one, its backward pass and its checks are over too.
constexpr std::int64_t kFurtherCalls = 2;

/// An op is known again by its function and its name. Its line has moved, and a layer's code is compiled only once
/// where the loop around it is not compiled.
std::vector<std::string> ops_in(const ProcessLog& process) {
  std::vector<std::string> ops;
  for (const GraphRecord& graph : process.records.graphs) {
    for (const GraphNode& node : graph.nodes) {
      if (!is_an_op(node)) continue;
      const SourceLine line = node.lines.empty() ? SourceLine{} : node.lines.back();
      ops.push_back(line.file + "\n" + line.code + "\n" + node.target);
    }
  }
  return ops;
}

std::optional<double> share_compiled(const ProcessLog& first, const Capture& patched) {
  const std::vector<std::string> before = ops_in(first);
  if (before.empty()) return std::nullopt;
  std::set<std::string> after;
  for (const ProcessLog& process : patched.processes()) {
    for (std::string& op : ops_in(process)) after.insert(std::move(op));
  }
  const auto kept = std::ranges::count_if(before, [&](const std::string& op) { return after.contains(op); });
  return static_cast<double>(kept) / static_cast<double>(before.size());
}

bool uses_inductor(const ProcessLog& process) {
  return std::ranges::any_of(process.records.graphs, [](const GraphRecord& graph) {
    return graph.compile_argument("backend") == R"("inductor")";
  });
}

std::vector<Failure> failures_of(const Reran& rerun, ClassifyOptions options) {
  if (rerun.had_shown_enough) return survived_failures(rerun.capture, options);
  Classifier classifier(options);
  classifier.feed(rerun.run.output);
  return failures_in(std::move(classifier), rerun.capture, {.ending = rerun.run.ending, .options = options});
}

/// Empty if nothing speaks against the patch.
std::string objection_to(const Reran& rerun, const Blocked& blocked) {
  const auto shares_a_test = [&](const Failure& one) {
    return std::ranges::find_first_of(one.tests, blocked.failure.tests) != one.tests.end();
  };
  for (const Failure& failure : failures_of(rerun, blocked.options)) {
    // A patch may rewrite the line that a failure is known by.
    if (failure.signature == blocked.failure.signature && (blocked.failure.tests.empty() || shares_a_test(failure)))
      return "it still fails";
  }
  // The patch's own graph breaks do not count, nor the run's other failures, which get patches of their own.
  for (const Failure& failure : failures_of(rerun, {})) {
    const auto is_another = [&](const Finding& other) {
      return other.failure.signature == failure.signature && (!failure.fatal || !failure.tests.empty());
    };
    if (shares_a_test(failure) || std::ranges::none_of(blocked.report.findings, is_another))
      return "it fails in another way: " + failure.message;
  }
  return "";
}

Tryout try_once(Reruns& reruns, const Blocked& blocked, const std::map<fs::path, std::string>& files) {
  // A program notices a wrong result some time after the call that gave it.
  const std::int64_t needed =
      blocked.failure.fatal && blocked.failure.tests.empty() ? blocked.site.process->calls : blocked.site.call;
  const auto is_past = [&](const Capture& capture) {
    const auto has_got_on = [&](const ProcessLog& log) { return log.calls == 0 || log.calls > needed + kFurtherCalls; };
    // A command may run other programs before the one that failed.
    return blocked.failure.tests.empty() && compiled_a_graph(capture) &&
           calling_processes(capture) >= blocked.processes && std::ranges::all_of(capture.processes(), has_got_on);
  };
  const bool is_a_hang = traits_of(blocked.failure).sign == Sign::hang;
  const Seen<const Reran*> seen = reruns.patched(files, blocked.options, is_a_hang, is_past);
  if (const Unsure* doubt = doubt_in(seen)) return {*doubt, doubt->detail};
  const Reran& rerun = *std::get<const Reran*>(seen);
  // Past the call that hung, it may be the checks that have used up the time.
  const auto got_past = [&](const ProcessLog& log) { return log.calls > blocked.site.call; };
  if (is_a_hang && rerun.run.ending.timed_out && std::ranges::none_of(rerun.capture.processes(), got_past))
    return {false, "it still fails"};
  if (const auto doubt = rerun.had_shown_enough ? std::nullopt : rerun.run.doubt()) return {*doubt, doubt->detail};
  if (const auto& troubles = rerun.capture.troubles(); !troubles.empty())
    return {Unsure{Why::agent, troubles[0]}, "the agent failed while " + troubles[0]};
  if (std::string objection = objection_to(rerun, blocked); !objection.empty()) return {false, std::move(objection)};
  // A job that finds its work done ends well too.
  const auto got_there = [&](const ProcessLog& log) { return log.calls >= blocked.site.call; };
  if (std::ranges::none_of(rerun.capture.processes(), got_there))
    return {Unsure{Why::invalid, "it ended before the call that failed"}, "it ended before the call that failed"};
  if (traits_of(blocked.failure).sign == Sign::wrong_value && !blocked.failure.fatal &&
      compiled_a_graph(rerun.capture) && !checked_a_call(rerun.capture))
    return {Unsure{Why::invalid, "its results could not be checked"}, "its results could not be checked"};
  return {true,
          "",
          !rerun.had_shown_enough,
          checked_a_call(rerun.capture),
          std::ranges::any_of(rerun.capture.processes(), uses_inductor),
          share_compiled(*blocked.site.process, rerun.capture)};
}

}  // namespace

Tryout try_out(Reruns& reruns, const Blocked& blocked, const std::map<fs::path, std::string>& files) {
  Tryout tryout = try_once(reruns, blocked, files);
  for (int run = 1; run < blocked.runs && is_seen(tryout.works, true); ++run) tryout = try_once(reruns, blocked, files);
  return tryout;
}

}  // namespace torchtriage
