#include "triage/shortfalls.hpp"

#include <algorithm>

#include "capture/mismatch.hpp"
#include "capture/questions.hpp"
#include "classify/finding.hpp"
#include "report/verdict.hpp"

namespace torchtriage {
namespace {

/// For a command that ended well, which may be the doing of a pipe.
std::string why_it_may_have_failed(const Capture& capture, std::string_view log) {
  if (!capture.agent_loaded()) {
    const auto is_compile_error = [](const Failure& one) { return one.fatal && classification::is_specific(one.kind); };
    if (std::ranges::none_of(classify(log), is_compile_error)) return "";
    return "The log shows a compile error, and no Python loaded the agent, which would tell whether it was caught.";
  }
  const auto made_a_call = [](const ProcessLog& process) { return process.calls > 0; };
  if (capture.fatal_error().empty() || compiled_a_graph(capture) ||
      std::ranges::any_of(capture.processes(), made_a_call))
    return "";
  return "Python ended with " + capture.fatal_error() + " before anything was compiled.";
}

}  // namespace

std::vector<std::string> shortfalls_of(const Job& job, const Capture& capture, const Target& target,
                                       std::string_view log) {
  std::vector<std::string> shortfalls;
  for (const std::string& trouble : capture.troubles()) shortfalls.push_back("The agent failed while " + trouble);
  if (job.check_results && !checked_a_call(capture)) {
    const std::vector<std::string> reasons = unchecked_in(capture);
    shortfalls.push_back(!reasons.empty()            ? "No compiled call could be checked: " + reasons[0]
                         : compiled_a_graph(capture) ? "No compiled call was checked."
                                                     : "No graph was compiled, so none was checked.");
  }
  shortfalls.push_back(why_untested(target, log, Capture::first_interpreter(capture.folder()).has_value()));
  if (target.exit_code == 0) shortfalls.push_back(why_it_may_have_failed(capture, log));
  std::erase(shortfalls, "");
  return shortfalls;
}

}  // namespace torchtriage
