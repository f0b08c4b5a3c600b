#include "capture/site_index.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include "capture/fallbacks.hpp"
#include "capture/mismatch.hpp"
#include "capture/notes.hpp"
#include "capture/questions.hpp"
#include "capture/samples.hpp"
#include "capture/uncaught.hpp"
#include "classify/traits.hpp"

namespace torchtriage {
namespace {

/// Most exact first. A failure's class can depend on frames that came after its record, and its wording cannot.
std::array<std::string, 4> names_of(const Failure& failure) {
  const std::string key = same_bug_key(failure);
  // The traceback in a record does not tell this part.
  return {"key " + key.substr(0, key.find(kFixedBy)), "detail " + failure.gist + "\n" + failure.detail,
          "signature " + failure.signature, "gist " + failure.gist};
}

/// Two functions can be wrong in the same words, in different processes.
std::string name_of_mismatch(const Failure& failure) {
  const SourceLine line = failure.user_line.value_or(SourceLine{});
  return failure.evidence + "\n" + line.file + ":" + std::to_string(line.line);
}

/// Where a process ended. An exception had left its graph by then, unless Inductor was called directly.
Site last_site_of(const ProcessLog& process, const Failure& failure) {
  const bool inside = process.activity != Activity::idle && (failure.exception.empty() || process.calls == 0);
  return {&process, inside ? process.graph : 0, inside ? process.activity : Activity::idle, process.calls};
}

}  // namespace

void SiteIndex::Sightings::add(const Failure& failure, const Record& record, const Site& site) {
  for (const std::string& name : names_of(failure)) {
    for (const auto& test : {std::optional(record.test), std::optional<std::string>()}) {
      Sighting& first = first_[name].try_emplace(test, Sighting{record.time, site}).first->second;
      if (record.time < first.time) first = {record.time, site};
    }
  }
}

std::optional<Site> SiteIndex::Sightings::first_of(const Failure& failure) const {
  using Tests = std::vector<std::optional<std::string>>;
  const Tests tests = failure.tests.empty() ? Tests{std::nullopt} : Tests{failure.tests[0], ""};
  for (const std::string& name : names_of(failure)) {
    const auto by_test = first_.find(name);
    if (by_test == first_.end()) continue;
    for (const auto& test : tests) {
      if (const auto first = by_test->second.find(test); first != by_test->second.end()) return first->second.site;
    }
  }
  return std::nullopt;
}

SiteIndex::SiteIndex(const Capture& capture) {
  for (const ProcessLog& process : capture.processes()) add(process);
  for (const Mismatch& mismatch : mismatches_in(capture)) {
    mismatches_.emplace(name_of_mismatch(mismatch.failure), mismatch.site);
    mismatches_.emplace(mismatch.failure.evidence, mismatch.site);
  }
  for (const Noted& noted : noted_in(capture)) noted_.emplace(noted.failure.evidence, noted.site);
  if (const auto moments = last_moments(capture)) hanging_ = moments->process;
  // A process that died inside a graph, rather than one that was waiting there for it when the job ended.
  const auto likelihood = [](const ProcessLog& process) {
    return std::tuple(!process.stacks.empty(), process.activity != Activity::idle, process.calls);
  };
  if (!capture.processes().empty()) likeliest_ = &*std::ranges::max_element(capture.processes(), {}, likelihood);
}

void SiteIndex::add(const ProcessLog& process) {
  const Records& records = process.records;
  if (!process.stacks.empty() && !records.supervised) crashes_.emplace_back(crash_of(process), &process);
  for (const FailedRecord& failed : records.failed) {
    if (const auto seen = classify(failed.traceback); !seen.empty())
      raised_.add(seen[0], failed, {&process, failed.graph, failed.activity, failed.call, &failed});
  }
  for (const ErrorRecord& error : records.uncaught) {
    if (const auto seen = classify(error.traceback); !seen.empty())
      uncaught_.add(seen[0], error, last_site_of(process, seen[0]));
  }
  for (const Fallback& fallback : fallbacks_in(process, {.graph_breaks = true}))
    fallbacks_.add(fallback.failure, *fallback.record, fallback.site);
  for (const TestRecord& test : records.failed_tests) {
    if (!test.retried) tests_[test.test] = {&process, 0, Activity::idle, test.compiled ? test.call : 0};
  }
  for (const GraphRecord& graph : records.graphs) {
    if (graph.compile_argument("backend") == R"("inductor")" && graph.exporter.empty())
      cached_graphs_.emplace(&process, graph.graph);
  }
  for (const GraphRecord& lowered : records.aten_graphs) cached_graphs_.erase({&process, lowered.graph});
}

std::optional<Site> SiteIndex::locate(const Failure& failure) const {
  std::optional<Site> site = find(failure);
  if (site) site->from_cache = cached_graphs_.contains({site->process, site->graph});
  return site;
}

std::optional<Site> SiteIndex::find(const Failure& failure) const {
  if (const auto noted = noted_.find(failure.evidence); noted != noted_.end()) return noted->second;
  if (failure.difference) {
    for (const std::string& name : {name_of_mismatch(failure), failure.evidence}) {
      if (const auto found = mismatches_.find(name); found != mismatches_.end()) return found->second;
    }
  }
  if (traits_of(failure).sign == Sign::hang && hanging_ != nullptr)
    return Site{hanging_, hanging_->graph, hanging_->activity, hanging_->calls};
  if (const auto site = (failure.fatal ? raised_ : fallbacks_).first_of(failure)) return site;
  if (const auto test = failure.tests.empty() ? tests_.end() : tests_.find(failure.tests[0]);
      test != tests_.end() && !(failure.fatal && failure.exception.empty() && !is_unexplained(failure)))
    return test->second;
  if (const auto site = uncaught_.first_of(failure)) return site;
  for (const auto& [crash, process] : crashes_) {
    if (is_death(failure) && !crash.stack.empty() && have_one_stack(crash, failure))
      return last_site_of(*process, failure);
  }
  return likeliest_ == nullptr ? std::nullopt : std::optional(last_site_of(*likeliest_, failure));
}

}  // namespace torchtriage
