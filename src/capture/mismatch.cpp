#include "capture/mismatch.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <re2/re2.h>

#include "classify/wording.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;

std::optional<double> number_in(const json& object, const char* key) {
  return object.contains(key) && object[key].is_number() ? std::optional(object[key].get<double>()) : std::nullopt;
}

std::string shortened(const std::string& number) {
  char* end = nullptr;
  const double value = std::strtod(number.c_str(), &end);
  return *end == '\0' && number.find('.') != std::string::npos ? fmt::format("{:.6g}", value) : number;
}

std::string describe(const Difference& difference) {
  const std::string subject = difference.what == "output"  ? fmt::format("Output {}", difference.index)
                              : difference.what == "input" ? "The input " + difference.name + ", after the call,"
                                                           : "The gradient of " + difference.name;
  if (difference.elements == 0) {
    return fmt::format("{} of compiled call {} has the wrong {}: {} where eager gives {}", subject, difference.call,
                       difference.kind == "values" ? "value" : difference.kind, difference.got, difference.expected);
  }
  return fmt::format("{} of compiled call {} is wrong in {} of {} elements: {} where eager gives {}", subject,
                     difference.call, difference.wrong, difference.elements, shortened(difference.got),
                     shortened(difference.expected));
}

Mismatch mismatch_of(const ProcessLog& process, const json& event) {
  Difference difference = read_differences(event.at("found")).at(0);
  difference.call = event.at("call");
  const Phase phase = difference.what == "gradient" ? Phase::backward : Phase::forward;
  Failure failure{.kind = FailureClass::wrong_result, .phase = phase, .fatal = false};
  failure.message = failure.evidence = one_line(describe(difference), 500);
  failure.next_step = next_step_for(failure.kind);
  classification::sign(failure, "", difference.what + " " + difference.kind);
  failure.difference = std::move(difference);
  failure.tests = tests_of(event);
  for (const json& line : event.at("line")) failure.user_line = {line.at(0), line.at(1), line.at(2), line.at(3)};
  return {failure, {&process, event.at("graph"), event.at("activity"), event.at("call"), nullptr, &event}};
}

std::string power_of_ten_below(double value) {
  constexpr double kSmallest = 1e-30;
  return fmt::format("1e{}", static_cast<int>(std::floor(std::log10(std::max(value, kSmallest)))));
}

}  // namespace

std::string plain_name(std::string source) {
  static const RE2 kMember(R"(\._(?:modules|parameters|buffers)\['(\w+)'\])");
  static const RE2 kVariable(R"([LG]\['(\w+)'\])");
  RE2::GlobalReplace(&source, kMember, R"(.\1)");
  RE2::GlobalReplace(&source, kVariable, R"(\1)");
  return source;
}

std::string check_rule(bool backward) {
  return json{{"floor", 1e-3},
              {"margin", 4},
              {"unstable", 8},
              {"margin_if_unstable", 16},
              {"mean_floor", 0.05},
              {"mean_margin", 8},
              {"no_digits", 0.25},
              {"margin_without_digits", 100},
              {"backward", static_cast<int>(backward)}}
      .dump();
}

std::vector<Difference> read_differences(const json& found) {
  std::vector<Difference> differences;
  for (const json& one : found) {
    differences.push_back({.what = one.at("what"),
                           .index = one.at("index"),
                           .name = plain_name(one.value("name", "")),
                           .kind = one.at("kind"),
                           .got = one.at("got"),
                           .expected = one.at("expected"),
                           .absolute = number_in(one, "absolute"),
                           .relative = number_in(one, "relative"),
                           .rounding = number_in(one, "rounding"),
                           .integer = one.value("integer", false),
                           .wrong = one.value("wrong", std::int64_t{0}),
                           .elements = one.value("elements", std::int64_t{0})});
  }
  return differences;
}

std::vector<std::vector<Difference>> differences_in(std::string_view output) {
  constexpr std::string_view kMark = "torchtriage differences: ";
  std::vector<std::vector<Difference>> calls;
  for (const std::string_view line : lines_of(output)) {
    const json found = line.starts_with(kMark) ? json::parse(line.substr(kMark.size()), nullptr, false) : json();
    if (found.is_array()) calls.push_back(read_differences(found));
  }
  return calls;
}

std::vector<Mismatch> mismatches_in(const Capture& capture) {
  std::vector<Mismatch> found;
  for (const ProcessLog& process : capture.processes()) {
    for (const json* event : process.find("mismatch")) found.push_back(mismatch_of(process, *event));
  }
  std::ranges::stable_sort(found, {}, [](const Mismatch& one) { return one.site.mismatch->at("time").get<double>(); });
  std::vector<Mismatch> distinct;
  std::map<std::string, std::size_t> places;
  for (const Mismatch& one : found) {
    const json& event = *one.site.mismatch;
    const std::string key = event.at("function").dump() + event.at("line").dump() + one.failure.signature;
    const auto [place, is_new] = places.emplace(key, distinct.size());
    if (is_new) distinct.push_back(one);
    add_tests(distinct[place->second].failure, one.failure.tests);
  }
  return distinct;
}

std::vector<std::string> unchecked_in(const Capture& capture) {
  std::vector<std::string> reasons;
  for (const ProcessLog& process : capture.processes()) {
    for (const json* event : process.find("unchecked")) {
      const std::string reason = one_line(event->at("reason").get<std::string>(), 300);
      if (std::ranges::count(reasons, reason) == 0) reasons.push_back(reason);
    }
  }
  return reasons;
}

bool draws_random_numbers(const Capture& capture) {
  return std::ranges::any_of(capture.processes(), [](const ProcessLog& process) {
    return process.last("checked", [](const json& event) { return event.at("random") == true; }) != nullptr;
  });
}

Comparison comparison_for(const json& mismatch) {
  const Difference difference = read_differences(mismatch.at("found")).at(0);
  Comparison comparison{{{"equal_nan", "True"}}, difference.kind == "requires_grad"};
  if (difference.elements == 0 || difference.integer) return comparison;
  const double widest = mismatch.at("epsilon") > 1e-4 ? 1e-2 : 1e-3;
  comparison.keywords["rtol"] = power_of_ten_below(std::min(widest, difference.relative.value_or(1) / 2));
  comparison.keywords["atol"] = power_of_ten_below(std::min(widest, difference.absolute.value_or(1) / 10));
  return comparison;
}

}  // namespace torchtriage
