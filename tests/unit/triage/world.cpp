#include "world.hpp"

#include <array>
#include <csignal>

#include <fmt/format.h>

#include "capture/failures.hpp"
#include "support/text.hpp"
#include "triage/findings.hpp"
#include "triage/shortfalls.hpp"

namespace torchtriage {
namespace {

const std::string kTensor =
    R"({"dtype":"float32","device":"cpu","sizes":[3],"formulas":[""],"strides":[1],"requires_grad":false,"leaf":true,"parameter":false})";
const std::string kArgument = kTensor.substr(0, kTensor.size() - 1) +
                              R"(,"elements":["1.0","2.0","3.0"],"file":"x.pt","offset":0,"storage":1,"root":1})";
const std::string kDifference =
    R"({"what":"output","index":0,"kind":"values","got":"2.0","expected":"1.0","absolute":1.0,"relative":0.5,"rounding":1e-8,"wrong":3,"elements":3,"integer":false,"name":""})";

std::string comparison_in(const std::string& file) {
  return "Traceback (most recent call last):\n  File \"" + file +
         "\", line 9, in <module>\n"
         "  File \"/lib/site-packages/torch/testing/_comparison.py\", line 1, in assert_close\n"
         "AssertionError: Tensor-likes are not close!\n\nGreatest absolute difference: 1.0 at index (0,)\n"
         "Greatest relative difference: 0.5 at index (0,)\n";
}

std::string lowering_error(const std::string& op) {
  return "Traceback (most recent call last):\n  File \"/job/train.py\", line 9, in <module>\n    compiled(x)\n"
         "  File \"/lib/site-packages/torch/_inductor/graph.py\", line 1, in call_function\n    raise error\n"
         "torch._inductor.exc.InductorError: NotImplementedError: no lowering for " +
         op + "\n";
}

}  // namespace

RunResult result_of(Mishap mishap) {
  if (mishap == Mishap::agent) return {.fault = "the worker did not start"};
  return {
      {.signal = SIGKILL, .timed_out = mishap == Mishap::timeout, .out_of_memory = mishap == Mishap::out_of_memory}};
}

std::string own_traceback(const std::string& error) {
  return "Traceback (most recent call last):\n  File \"/job/train.py\", line 9, in <module>\n    compiled(x)\n" +
         error + "\n";
}

std::string measured(double relative, double rounding, double absolute) {
  return fmt::format(R"({{"event":"measured","time":2,"graph":1,"epsilon":1e-7,"found":[)"
                     R"({{"what":"output","kind":"values","absolute":{},"relative":{},"rounding":{}}}]}})",
                     absolute, relative, rounding);
}

std::string as_json(const std::string& text) { return replace_all(python_quote(text), "\\x0a", "\\n"); }

void write_capture(const fs::path& folder, const std::vector<std::string>& events, std::int64_t calls, bool compiled) {
  const std::string start =
      fmt::format(R"({{"event":"start","time":1,"torch":"2.0","python":"python","control":{}}})", !compiled);
  const std::array<std::int64_t, 3> status{0, 0, calls};
  write_file(folder / "loaded", "");
  write_file(folder / "1/events.jsonl", start + "\n" + join(events, "\n") + "\n");
  write_file(folder / "1/status", {reinterpret_cast<const char*>(status.data()), sizeof status});
}

World::World(Story story)
    : story(story), began(Seconds(std::chrono::system_clock::now().time_since_epoch()).count() + 5) {
  job.check_results = story == Story::silent_wrong_result;
  lab.offers.no_source = {Why::no_sandbox, "source is not run here"};
  lab.behave = [this](const Order& order, const fs::path& capture) {
    const auto other = interfere ? interfere(order, capture) : std::nullopt;
    return other ? *other : by_the_story(order, capture);
  };
}

std::vector<std::string> World::events(bool checked) const {
  std::string nodes =
      fmt::format(R"({{"name":"n0","op":"placeholder","value":{},"lines":[],"source":"x","number":false}})", kTensor);
  for (std::size_t i = 0; i < ops.size(); ++i) {
    nodes += fmt::format(
        R"(,{{"name":"n{}","op":"call_method","value":{},"lines":[],"target":"{}","args":[{{"ref":"n{}"}}],"kwargs":[]}})",
        i + 1, kTensor, ops[i], i);
  }
  nodes += fmt::format(
      R"(,{{"name":"output","op":"output","value":{{}},"lines":[],"target":"output","args":[{{"tuple":[{{"ref":"n{}"}}]}}],"kwargs":[]}})",
      ops.size());
  std::vector<std::string> all{
      fmt::format(
          R"({{"event":"call","time":{},"call":1,"function":1,"place":null,"callee":"f","arguments":[],"contexts":[],"definitions":[],"tensors":[],"options":{},"settings":{{}}}})",
          began, is_export ? "null" : "{}"),
      fmt::format(
          R"({{"event":"graph","time":{},"graph":1,"call":1,"frame":1,"scalars":{{}},"arguments":[{}],"options":{{"backend":"\"{}\""}},"settings":{{}},"contexts":[],"nodes":[{}],"definitions":[]}})",
          began, kArgument, backend, nodes)};
  if (story == Story::compile_error) {
    all.push_back(fmt::format(
        R"({{"event":"failed","time":{},"graph":1,"activity":1,"call":1,"traceback":{},"origins":[],"kernels":[]}})",
        began, as_json(job_result(true).output)));
  } else if (checked) {
    all.push_back(fmt::format(R"({{"event":"checked","time":{},"graph":1,"random":false}})", began));
    all.push_back(measured(1e-7, 1e-7, 0.5));
  }
  if (checked && story != Story::compile_error && story != Story::own_error && !faulty.empty()) {
    all.push_back(fmt::format(
        R"({{"event":"mismatch","time":{},"graph":1,"activity":2,"call":1,"found":[{}],"line":[],"arguments":[{}],"function":"f","random":false,"epsilon":1e-7}})",
        began, kDifference, kArgument));
  }
  return all;
}

std::string World::error_for(const std::string& op) const { return error.empty() ? lowering_error(op) : error; }

RunResult World::job_result(bool compiled) const {
  if (story == Story::own_error) return {{.exit_code = 1}, own_traceback("ValueError: the loss is not finite")};
  if (!compiled || story == Story::silent_wrong_result) return {{.exit_code = 0}};
  return {{.exit_code = 1},
          story == Story::compile_error ? error_for(*faulty.begin()) : comparison_in("/job/train.py")};
}

RunResult World::script_result(const Script& script, bool measured) const {
  const auto op = std::ranges::find_if(faulty, [&](const std::string& name) { return has(script, name); });
  const bool fails = op != faulty.end() && story != Story::own_error;
  const std::string found = measured ? "torchtriage differences: [" + (fails ? kDifference : "") + "]\n" : "";
  if (!fails) return {{.exit_code = 0}, found};
  return {{.exit_code = 1}, story == Story::compile_error ? error_for(*op) : found + comparison_in("repro.py")};
}

RunResult World::by_the_story(const Order& order, const fs::path& capture) const {
  if (std::holds_alternative<Rerun>(order)) {
    const bool compiled = !rerun_variable(order, "TORCHDYNAMO_DISABLE");
    write_capture(
        capture, compiled ? events(rerun_variable(order, "TORCHTRIAGE_CHECK").has_value()) : std::vector<std::string>{},
        calls, compiled);
    return job_result(compiled && rerun_variable(order, "TORCHTRIAGE_ONLY") != "{}");
  }
  const auto* warm = std::get_if<WarmRun>(&order);
  const Script* script = compiled_script(order);
  return script == nullptr ? RunResult{{.exit_code = 0}}
                           : script_result(*script, warm != nullptr && !warm->task.watch.check.empty());
}

std::vector<Finding> World::run() {
  const fs::path out = root.path() / "out";
  remove_tree(out);
  const RunResult first = job_result(true);
  std::vector<std::string> all = calls == 0 ? std::vector<std::string>{} : events(job.check_results);
  all.insert(all.end(), more_events.begin(), more_events.end());
  write_capture(out / "state/capture", all, calls);
  write_file(out / "output.log", first.output);
  target = {.command = job.command, .exit_code = first.ending.exit_code, .seconds = 10};
  Classifier classifier;
  classifier.feed(first.output);
  const Capture capture(out / "state/capture");
  std::vector<Finding> findings;
  for (const Failure& failure : failures_in(std::move(classifier), capture, {first.ending}))
    findings.push_back(
        {.failure = failure, .blame = Blame::unknown, .unfinished = effort.deferred ? "deferred" : "interrupted"});
  shortfalls = shortfalls_of(job, capture, target, first.output);
  return resume(findings);
}

std::vector<Finding> World::resume(std::vector<Finding> findings) {
  const OutputFolder folder = OutputFolder::reopen(root.path() / "out");
  const Capture capture(folder.capture());
  const Redactor redact({}, {});
  Reruns reruns(lab, capture, Seconds(10), folder.state());
  VerdictCache cache(folder.verdicts());
  Drafter drafter(lab, folder, redact);
  QuietProgress progress;
  return triage({job, effort, target, capture, folder, redact, lab, reruns, cache, drafter, progress},
                std::move(findings), [](const std::vector<Finding>&) {});
}

std::string World::repro_of(const Finding& finding) const {
  return finding.repro ? read_file(root.path() / "out" / finding.repro->python) : "";
}

KnownFailure World::as_known() {
  const Finding finding = run().at(0);
  lab.orders.clear();
  return entry_for(finding, target);
}

bool is_verified(const Finding& finding) { return finding.repro && finding.repro->verified; }

const Script* compiled_script(const Order& order) {
  if (const auto* warm = std::get_if<WarmRun>(&order))
    return warm->task.mode == Mode::compiled ? &warm->script : nullptr;
  const auto* fresh = std::get_if<FreshRun>(&order);
  return fresh != nullptr && !fresh->control ? &fresh->script : nullptr;
}

std::optional<std::string> rerun_variable(const Order& order, const std::string& name) {
  const auto* rerun = std::get_if<Rerun>(&order);
  return rerun != nullptr && rerun->variables.contains(name) ? std::optional(rerun->variables.at(name)) : std::nullopt;
}

}  // namespace torchtriage
