#include "capture/tests.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "capture/echoes.hpp"
#include "capture/uncaught.hpp"
#include "classify/identity.hpp"
#include "classify/traits.hpp"

namespace torchtriage {
namespace {

/// The failures of tests, each bug once.
class Groups {
 public:
  void add(Failure failure, const TestRecord& test) {
    // Equal words, as of a failed comparison, may hide different bugs of the compiler's.
    const bool apart = test.compiled && !signature_names_the_bug(failure);
    const auto [place, is_new] =
        places_.emplace(same_bug_key(failure) + (apart ? "\n" + test.test : ""), failures_.size());
    if (is_new) failures_.push_back(std::move(failure));
    if (listed_.emplace(place->second, test.test).second) failures_[place->second].tests.push_back(test.test);
  }

  std::vector<Failure> take() { return std::move(failures_); }

 private:
  std::vector<Failure> failures_;
  std::unordered_map<std::string, std::size_t> places_;
  std::set<std::pair<std::size_t, std::string>> listed_;
};

}  // namespace

void tie_to_tests(std::vector<Failure>& failures, const Capture& capture, const Ending& ending) {
  const bool ended_well = ending.exit_code == 0;
  Echoes echoes;
  Groups groups;
  for (const ProcessLog& process : capture.processes()) {
    for (const TestRecord& test : process.records.failed_tests) {
      Failure failure = classify(test.traceback, Ending{.exit_code = 1}).at(0);
      echoes.add(failure, test.traceback);
      // A program can run pytest and go on to end well.
      if (!test.retried && (!ended_well || is_compile_error(failure, process, test)))
        groups.add(std::move(failure), test);
    }
  }
  if (echoes.empty()) return;
  std::vector<Failure> recorded = groups.take();
  const std::string failed_tests = classify("", Ending{.exit_code = 1}).at(0).signature;
  std::erase_if(failures, [&](const Failure& printed) {
    return printed.signature == failed_tests ? !recorded.empty() : echoes.holds(printed);
  });
  // Hundreds of failed tests are more than the classifier reads, but each of them has its record.
  if (!recorded.empty() && std::ranges::none_of(failures, &Failure::fatal) && capture.troubles().empty())
    std::erase_if(failures, stands_for_unread);
  // pytest says 1 for failed tests, so any other status means that something else went wrong too.
  const bool status_explained = ended_well || (ending.exit_code == 1 && !recorded.empty());
  std::ranges::move(recorded, std::back_inserter(failures));
  if (!status_explained && !was_cut_short(failures, capture)) failures.push_back(classify("", ending).at(0));
  if (!ended_well && std::ranges::none_of(failures, &Failure::fatal)) failures.push_back(classify("", ending).at(0));
}

void tie_deaths_to_tests(std::vector<Failure>& failures, const Capture& capture) {
  if (std::ranges::all_of(capture.processes(), [](const ProcessLog& process) { return process.test.empty(); })) return;
  for (Failure& failure : failures) {
    const auto site =
        failure.fatal && failure.exception.empty() && failure.tests.empty() ? capture.locate(failure) : std::nullopt;
    if (site && !site->process->test.empty()) failure.tests = {site->process->test};
  }
}

bool was_cut_short(const std::vector<Failure>& failures, const Capture& capture) {
  const auto ended_it = [](const Failure& one) { return (one.fatal && one.tests.empty()) || is_death(one); };
  const auto gave_up = [](const ProcessLog& process) { return process.records.tests_stopped; };
  return std::ranges::any_of(failures, ended_it) || std::ranges::any_of(capture.processes(), gave_up);
}

}  // namespace torchtriage
