#include "capture/mismatch.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <fmt/format.h>

#include "classify/traits.hpp"
#include "classify/wording.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

std::string shortened(const std::string& number) {
  char* end = nullptr;
  const double value = std::strtod(number.c_str(), &end);
  return *end == '\0' && number.find('.') != std::string::npos ? fmt::format("{:.6g}", value) : number;
}

std::string describe(const Difference& difference) {
  const bool is_within = difference.what == "output" && difference.kind != "memory" && !difference.name.empty();
  const std::string subject = is_within                     ? "The inner value " + difference.name
                              : difference.what == "output" ? fmt::format("Output {}", difference.index)
                              : difference.what == "input"  ? "The input " + difference.name + ", after the call,"
                                                            : "The gradient of " + difference.name;
  if (difference.elements == 0) {
    return fmt::format("{} of compiled call {} has the wrong {}: {} where eager gives {}", subject, difference.call,
                       difference.kind == "values" ? "value" : difference.kind, difference.got, difference.expected);
  }
  return fmt::format("{} of compiled call {} is wrong in {} of {} elements: {} where eager gives {}", subject,
                     difference.call, difference.wrong, difference.elements, shortened(difference.got),
                     shortened(difference.expected));
}

Mismatch mismatch_of(const ProcessLog& process, const MismatchRecord& record) {
  Difference difference = record.found.at(0);
  difference.call = record.call;
  const Phase phase = difference.what == "gradient" ? Phase::backward : Phase::forward;
  Failure failure{.kind = class_with(Sign::wrong_value), .phase = phase, .fatal = false};
  failure.message = failure.evidence = one_line(describe(difference), 500);
  failure.next_step = next_step_for(failure.kind);
  classification::sign(failure, "", difference.what + " " + difference.kind);
  failure.difference = std::move(difference);
  failure.tests = record.tests();
  failure.user_line = record.line;
  return {failure, {&process, record.graph, record.activity, record.call, nullptr, &record}};
}

std::string power_of_ten_below(double value) {
  constexpr double kSmallest = 1e-30;
  return fmt::format("1e{}", static_cast<int>(std::floor(std::log10(std::max(value, kSmallest)))));
}

}  // namespace

std::string check_rule(Checking how) {
  // Weights drift between two samples, so a check may have to measure the rounding anew, which costs up to a hundred
  // steps. With this gap, that adds a tenth to a job's time at worst.
  constexpr int kLongestGap = 1024;
  return fmt::format(
      R"({{"backward":{0},"longest_gap":{1},"measures":{2},"repeats_custom_ops":{2},"floor":0.001,"margin":4,)"
      R"("margin_if_unstable":16,"margin_without_digits":100,"mean_margin":4,"nudges_overstate":3,"no_digits":0.25,)"
      R"("unstable":8,"margin_of_tf32":8,"telling":0.1,"settled":3,"remeasure":16,"few_ops":16,"unexplained":100}})",
      static_cast<int>(how.backward), how.sampled ? kLongestGap : 1, static_cast<int>(how.is_rerun));
}

std::vector<std::vector<Difference>> differences_in(std::string_view output) {
  constexpr std::string_view kMark = "torchtriage differences: ";
  std::vector<std::vector<Difference>> calls;
  for (const std::string_view line : lines_of(output)) {
    if (!line.starts_with(kMark)) continue;
    if (auto found = read_differences(line.substr(kMark.size()))) calls.push_back(std::move(*found));
  }
  return calls;
}

std::vector<Mismatch> mismatches_in(const Capture& capture) {
  std::vector<Mismatch> found;
  for (const ProcessLog& process : capture.processes()) {
    for (const MismatchRecord& record : process.records.mismatches) found.push_back(mismatch_of(process, record));
  }
  std::ranges::stable_sort(found, {}, [](const Mismatch& one) { return one.site.mismatch->time; });
  std::vector<Mismatch> distinct;
  std::map<std::string, std::size_t> places;
  std::set<std::pair<std::size_t, std::string>> listed_tests;
  for (Mismatch& one : found) {
    const MismatchRecord& record = *one.site.mismatch;
    const SourceLine line = record.line.value_or(SourceLine{});
    const std::string key = fmt::format("{}\n{}:{}\n{}", record.function, line.file, line.line, one.failure.signature);
    const auto [place, is_new] = places.emplace(key, distinct.size());
    const bool is_new_test = !record.test.empty() && listed_tests.emplace(place->second, record.test).second;
    if (is_new) {
      distinct.push_back(std::move(one));
    } else if (is_new_test) {
      distinct[place->second].failure.tests.push_back(record.test);
    }
  }
  return distinct;
}

std::vector<std::string> unchecked_in(const Capture& capture) {
  std::vector<std::string> reasons;
  std::set<std::string> seen;
  for (const ProcessLog& process : capture.processes()) {
    for (const std::string& text : process.records.unchecked) {
      const std::string reason = one_line(text, 300);
      if (seen.insert(reason).second) reasons.push_back(reason);
    }
  }
  return reasons;
}

bool draws_random_numbers(const Capture& capture) {
  return std::ranges::any_of(capture.processes(), [](const ProcessLog& process) {
    return std::ranges::any_of(process.records.checked, &CheckedRecord::random);
  });
}

Comparison comparison_for(const MismatchRecord& mismatch) {
  const Difference& difference = mismatch.found.at(0);
  Comparison comparison{{{"equal_nan", "True"}}, difference.kind == "requires_grad"};
  comparison.of_memory = difference.kind == "memory";
  if (difference.elements == 0 || difference.integer) return comparison;
  const double widest = mismatch.epsilon > 1e-4 ? 1e-2 : 1e-3;
  comparison.keywords["rtol"] = power_of_ten_below(std::min(widest, difference.relative.value_or(1) / 2));
  comparison.keywords["atol"] = power_of_ten_below(std::min(widest, difference.absolute.value_or(1) / 10));
  return comparison;
}

}  // namespace torchtriage
