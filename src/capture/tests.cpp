#include "capture/tests.hpp"

#include <nlohmann/json.hpp>

namespace torchtriage {
namespace {

using nlohmann::json;

/// The test that was running in a process that died or was stopped.
void tie_deaths(std::vector<Failure>& failures, const Capture& capture) {
  for (Failure& failure : failures) {
    const auto site =
        failure.fatal && failure.exception.empty() && failure.tests.empty() ? capture.locate(failure) : std::nullopt;
    if (site && !site->process->test.empty()) add_tests(failure, {site->process->test});
  }
}

}  // namespace

void tie_to_tests(std::vector<Failure>& failures, const Capture& capture, const Ending& ending,
                  std::size_t most_apart) {
  // A program can run pytest and go on to end well.
  if (ending.exit_code == 0) return;
  std::size_t apart = 0;
  bool any = false;
  for (const ProcessLog& process : capture.processes()) {
    for (const json* event : process.find("test_failed")) {
      auto seen = classify(event->at("traceback").get<std::string>(), Ending{.exit_code = 1});
      Failure& own = seen.at(0);
      own.tests = {event->at("test").get<std::string>()};
      any = true;
      // pytest words an error a little differently from Python, and may cut its traceback.
      auto same = std::ranges::find(failures, own.signature, &Failure::signature);
      if (same == failures.end()) {
        same = std::ranges::find_if(failures, [&](const Failure& other) {
          return other.fatal && other.tests.empty() &&
                 (other.gist == own.gist || (other.exception == own.exception && other.user_line && own.user_line &&
                                             other.user_line->code == own.user_line->code));
        });
      }
      if (same != failures.end() && same->tests.empty()) {
        *same = std::move(own);
      } else if (same == failures.end() || (!signature_names_the_bug(own) && ++apart < most_apart)) {
        failures.push_back(std::move(own));
      } else {
        add_tests(*same, own.tests);
      }
    }
  }
  // Under --tb=no, the log has no more than that the run failed.
  std::erase_if(failures, [&](const Failure& failure) {
    return any && failure.kind == FailureClass::unknown && failure.tests.empty() &&
           failure.message.ends_with("with status 1");
  });
  tie_deaths(failures, capture);
  // pytest says 1 for failed tests, so any other status means that something else went wrong too.
  if (any && ending.exit_code != 1 && !was_cut_short(failures, capture)) failures.push_back(classify("", ending).at(0));
}

bool was_cut_short(const std::vector<Failure>& failures, const Capture& capture) {
  const auto ended_it = [](const Failure& failure) {
    return failure.fatal &&
           (failure.tests.empty() || (failure.exception.empty() && failure.kind != FailureClass::unknown));
  };
  const auto gave_up = [](const ProcessLog& process) {
    return process.last("test_failed", [](const json& event) { return event.at("last") == true; }) != nullptr;
  };
  return std::ranges::any_of(failures, ended_it) || std::ranges::any_of(capture.processes(), gave_up);
}

}  // namespace torchtriage
