#include "capture/fallbacks.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "support/text.hpp"

namespace torchtriage {
namespace {

/// The text gets the prefix of PyTorch's logger, which tells the classifier that its lines belong together.
std::vector<Failure> classify_warning(std::string_view text, ClassifyOptions options) {
  std::string log;
  for (const std::string_view line : lines_of(text))
    log.append("W0101 00:00:00.000000 1 torch/log.py:1] ").append(line) += '\n';
  return classify(log, Ending{.exit_code = 0}, options);
}

Site site_of(const ProcessLog& process, const FailedRecord& failed) {
  return {&process, failed.graph, failed.activity, failed.call, &failed};
}

/// Dynamo wraps a backend's errors in BackendCompilerFailed, but for those that it turns into a graph break: they
/// become Unsupported. Returns the message of that exception, or "".
std::string_view reason_for_giving_up(const FailedRecord& failed) {
  constexpr std::string_view kType = "\ntorch._dynamo.exc.Unsupported: ";
  if (failed.graph == 0 || failed.activity != Activity::compiling) return {};
  const std::size_t at = failed.traceback.rfind(kType);
  if (at == std::string::npos) return {};
  const std::string_view message = std::string_view(failed.traceback).substr(at + kType.size());
  const bool is_last = message.find("\nTraceback (most recent call last)") == std::string_view::npos;
  return is_last ? message : std::string_view();
}

/// Up to PyTorch 2.14 the exception's message is also logged as a warning. Read as one, it gives the same signature.
std::vector<Failure> classify_reason(std::string_view reason) {
  std::vector<Failure> seen = classify_warning(reason, {});
  return seen.empty() ? classify_warning("Backend compiler exception\n" + std::string(reason), {}) : seen;
}

bool tells_of(const WarningRecord& warning, const FailedRecord& failed) {
  const std::string_view opening = std::string_view(warning.text).substr(0, warning.text.find('\n'));
  return warning.graph == failed.graph && reason_for_giving_up(failed).starts_with(opening);
}

}  // namespace

bool gave_up_silently(const Site& site) {
  return site.failed != nullptr && !reason_for_giving_up(*site.failed).empty() &&
         std::ranges::none_of(site.process->records.warnings,
                              [&](const WarningRecord& warning) { return tells_of(warning, *site.failed); });
}

std::vector<Fallback> fallbacks_in(const ProcessLog& process, ClassifyOptions options) {
  const Records& records = process.records;
  std::set<std::int64_t> full_graphs;
  for (const GraphRecord& graph : records.graphs) {
    if (graph.compile_argument("fullgraph") == "True") full_graphs.insert(graph.graph);
  }
  std::map<std::int64_t, const FailedRecord*> given_up;
  std::map<std::pair<std::int64_t, double>, const FailedRecord*> by_call_and_time;
  for (const FailedRecord& failed : records.failed) {
    if (!reason_for_giving_up(failed).empty()) given_up[failed.graph] = &failed;
    if (failed.graph != 0) by_call_and_time[{failed.call, failed.time}] = &failed;
  }

  std::vector<Fallback> found;
  const auto add_given_up = [&](Failure failure, const FailedRecord& failed) {
    const auto raised = classify(failed.traceback);
    failure.tests = failed.tests();
    found.push_back({std::move(failure), &failed, site_of(process, failed), raised.empty() ? "" : raised[0].gist,
                     !full_graphs.contains(failed.graph)});
  };
  std::unordered_map<std::string_view, std::vector<Failure>> readings;
  for (const WarningRecord& warning : records.warnings) {
    const auto [reading, is_new] = readings.try_emplace(warning.text);
    if (is_new) reading->second = classify_warning(warning.text, options);
    for (Failure failure : reading->second) {
      const auto failed = given_up.find(warning.graph);
      if (failed != given_up.end() && tells_of(warning, *failed->second)) {
        add_given_up(std::move(failure), *failed->second);
        given_up.erase(failed);
        continue;
      }
      Site site{&process, warning.graph, warning.activity, warning.call};
      // A warning that an error was suppressed comes after the compiler has left the graph that raised it.
      auto before = by_call_and_time.lower_bound({warning.call, warning.time});
      if (warning.graph == 0 && warning.text.find("Traceback") != std::string::npos &&
          before != by_call_and_time.begin() && (--before)->first.first == warning.call) {
        site = site_of(process, *before->second);
      }
      failure.tests = warning.tests();
      // With graph breaks logged, the backend's own exception comes ahead of the reason for giving up.
      const bool repeats = failed != given_up.end() && !failure.exception.empty() &&
                           failed->second->traceback.find(failure.exception) != std::string::npos;
      found.push_back({std::move(failure), &warning, site, "", !repeats});
    }
  }
  for (const auto& [graph, failed] : given_up) {
    for (Failure& failure : classify_reason(reason_for_giving_up(*failed))) add_given_up(std::move(failure), *failed);
  }
  std::ranges::stable_sort(found, {}, [](const Fallback& one) { return one.record->time; });
  return found;
}

}  // namespace torchtriage
