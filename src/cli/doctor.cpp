#include <fmt/format.h>

#include "capture/mismatch.hpp"
#include "cli/commands.hpp"
#include "lab/workspace.hpp"
#include "report/console.hpp"
#include "sandbox/protection.hpp"
#include "support/errors.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;

class Checklist {
 public:
  void good(std::string_view what, const std::string& text) { row(Console::Style::green, "ok", what, text); }
  void absent(std::string_view what, const std::string& text) { row(Console::Style::dim, "-", what, text); }
  void bad(std::string_view what, const std::string& text, const std::string& fix) {
    row(Console::Style::red, "missing", what, text);
    out_.print(fmt::format("{:19}fix: {}", "", fix));
    healthy_ = false;
  }
  [[nodiscard]] bool healthy() const { return healthy_; }

 private:
  void row(Console::Style style, std::string_view mark, std::string_view what, const std::string& text) {
    out_.print(fmt::format("{} {:<10} {}", out_.styled(style, fmt::format("{:<7}", mark)), what, text));
  }

  Console out_{stdout};
  bool healthy_ = true;
};

void check_compile(Checklist& list, const json& facts, const char* device, std::string_view what,
                   const std::string& good, const std::string& fix) {
  const auto failures = classify(facts.value(device, ""));
  if (facts.contains(device) && failures.empty()) {
    list.good(what, good);
  } else {
    list.bad(what, failures.empty() ? "compiling x + 1 ended the interpreter" : failures[0].message, fix);
  }
}

void check_hooks(Checklist& list, const json& facts) {
  if (!facts.contains("troubles")) {
    list.bad("hooks", "the interpreter ended before they were checked", "mend what is listed above");
  } else if (facts["troubles"].empty()) {
    list.good("hooks", fmt::format("all {} of the agent's are in place", facts.value("hooks", 0)));
  } else {
    for (const json& trouble : facts["troubles"]) {
      list.bad("hook", trouble.value("step", "") + ": " + trouble.value("error", ""),
               "use a torch from 2.4 to 2.16, or a torchtriage that knows this one");
    }
  }
}

void check_python(Checklist& list, const fs::path& python) {
  Workspace workspace({});
  Command command =
      workspace.python_command({.python = python}, {"-c", "from torchtriage_agent.machine import main; main()"});
  // The agent watches the test compilation, which must not come from a cache, so that each hook is seen to work.
  command.environment["TORCHTRIAGE_CAPTURE"] = workspace.new_folder("capture");
  command.environment["TORCHTRIAGE_CHECK"] = check_rule();
  command.environment["TORCHINDUCTOR_FX_GRAPH_CACHE"] = "0";
  command.environment["TORCHINDUCTOR_AUTOGRAD_CACHE"] = "0";
  command.limits.time = std::chrono::minutes(5);
  std::string printed;
  std::string errors;
  const Outcome outcome = run_command(
      command, [&](Stream stream, std::string_view bytes) { (stream == Stream::out ? printed : errors) += bytes; });
  if (outcome.stop == Stop::requested) throw Interrupted();
  json facts = json::object();
  for (const std::string_view line : lines_of(printed)) {
    if (const json fact = parse_answer(line); fact.is_object()) facts.update(fact);
  }

  if (!facts.contains("python")) {
    list.bad("python", python.string() + " is not Python 3.8 or later", "name another with --python");
    return;
  }
  list.good("python", facts["python"].get<std::string>() + " at " + python.string());
  if (!facts.contains("torch")) {
    const auto failures = classify(errors, ending_of(outcome));
    list.bad("torch", failures.empty() ? "it cannot be imported" : failures[0].message,
             shell_quote(python.string()) + " -m pip install torch, or name another interpreter with --python");
    return;
  }
  const std::string version = facts["torch"];
  if (std::pair(std::stoi(version), std::stoi(version.substr(version.find('.') + 1))) < std::pair(2, 4)) {
    list.bad("torch", version + " is too old to capture graphs from", "install 2.4 or later");
    return;
  }
  list.good("torch", version);
  check_compile(list, facts, "cpu", "compiler", "Inductor compiles for the CPU",
                "install a C++ compiler (apt-get install g++ python3-dev), or name one in CXX");
  if (facts["gpus"].empty()) {
    list.absent("gpu", "torch sees none; only CUDA programs need one");
  } else {
    check_compile(list, facts, "cuda", "gpu", "Inductor compiles for " + join(facts["gpus"], ", "),
                  "install the Triton release that this torch asks for");
  }
  check_hooks(list, facts);
}

}  // namespace

int command_doctor(const std::string& python) {
  Checklist list;
  if (const Protection& protection = available_protection(); protection.missing.empty()) {
    list.good("sandbox", "reruns keep no writes and reach no network");
  } else {
    list.bad("sandbox", protection.missing, protection.fix);
  }
  auto path = find_program(python.empty() ? "python" : python, current_environment(), fs::current_path());
  if (!path && python.empty()) path = find_program("python3", current_environment(), fs::current_path());
  if (path) {
    check_python(list, fs::absolute(*path));
  } else {
    list.bad("python", (python.empty() ? "python" : python) + " was not found",
             "install Python, or name it with --python");
  }
  return list.healthy() ? kNoFailure : kFailureFound;
}

}  // namespace torchtriage
