#include "capture/tests.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "capture/uncaught.hpp"
#include "classify/identity.hpp"
#include "classify/traits.hpp"

namespace torchtriage {
namespace {

/// Knows a recorded failure again in pytest's output, where it is worded a little differently and may be cut short.
class Echoes {
 public:
  void add(const Failure& recorded, const std::string& traceback) {
    gists_.insert(recorded.gist);
    if (recorded.user_line) places_.emplace(recorded.exception, recorded.user_line->code);
    tracebacks_.push_back(traceback);
  }

  [[nodiscard]] bool empty() const { return tracebacks_.empty(); }

  bool holds(const Failure& printed) {
    if (!printed.fatal) return false;
    if (gists_.contains(printed.gist)) return true;
    // Under --tb=no, only a line of the summary is left.
    if (printed.exception.empty()) return is_unexplained(printed) && printed.message.starts_with("FAILED ");
    if (printed.user_line && places_.contains({printed.exception, printed.user_line->code})) return true;
    // Under --tb=line, only the outermost exception.
    return printed.stack.empty() && is_mentioned(printed.exception);
  }

 private:
  bool is_mentioned(const std::string& exception) {
    const auto [entry, is_new] = mentioned_.try_emplace(exception);
    const auto has_it = [&](std::string_view text) { return text.find(exception) != std::string_view::npos; };
    if (is_new) entry->second = std::ranges::any_of(tracebacks_, has_it);
    return entry->second;
  }

  std::set<std::string> gists_;
  std::set<std::pair<std::string, std::string>> places_;
  std::vector<std::string_view> tracebacks_;
  std::map<std::string, bool> mentioned_;
};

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
