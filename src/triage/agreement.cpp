#include "triage/agreement.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <re2/re2.h>

namespace torchtriage {
namespace {

/// The most that the right values of a run differed from eager by.
struct Figures {
  double absolute = 0;
  double relative = 0;
  double rounding = 0;
  double epsilon = 0;
  std::int64_t calls = 1;
  /// A difference can be too small to be called wrong, and still be far more than rounding makes.
  bool is_rounding = true;
};

Figures figures_in(const Capture& checked) {
  constexpr double kMargin = 16;
  Figures figures;
  for (const ProcessLog& process : checked.processes()) {
    figures.calls = std::max(figures.calls, process.calls);
    for (const MeasuredRecord& record : process.records.measured) {
      const double relative = record.difference.relative.value_or(0);
      const double rounding = record.difference.rounding.value_or(0);
      figures.absolute = std::max(figures.absolute, record.difference.absolute.value_or(0));
      figures.relative = std::max(figures.relative, relative);
      figures.rounding = std::max(figures.rounding, rounding);
      figures.epsilon = std::max(figures.epsilon, record.epsilon);
      figures.is_rounding = figures.is_rounding && relative <= kMargin * std::max(rounding, record.epsilon);
    }
  }
  return figures;
}

/// The most that an assert_close of the program's found.
std::optional<double> printed_difference(const std::string& log) {
  static const RE2 kAbsolute(R"([Aa]bsolute difference: (nan|inf|\d[\d.e+-]*))", RE2::Latin1);
  std::optional<double> most;
  re2::StringPiece rest(log);
  for (double found = 0; RE2::FindAndConsume(&rest, kAbsolute, &found);)
    most = std::isnan(found) ? INFINITY : std::max(most.value_or(0), found);
  return most;
}

std::optional<Cause> by_the_figures(const Capture& checked, const std::string& log) {
  // The program may sum the differences up, or feed them back into its next call.
  constexpr double kGrowth = 100;
  constexpr double kFinestOf16Bits = 1e-4;
  const Figures figures = figures_in(checked);
  const std::optional<double> printed = printed_difference(log);
  const std::string own = printed ? fmt::format("the program saw a difference of {:.2g}. ", *printed) : "";
  if (!figures.is_rounding) return std::nullopt;
  if (draws_random_numbers(checked)) {
    return Cause{"random",
                 fmt::format("{}Inductor draws other random numbers than eager. With the same ones, its results "
                             "differ by at most {:.2g}. torch._inductor.config.fallback_random = True makes it "
                             "draw the same",
                             own, figures.absolute)};
  }
  if (figures.absolute == 0 || printed.value_or(0) > kGrowth * figures.absolute * static_cast<double>(figures.calls))
    return std::nullopt;
  return Cause{
      "rounding",
      fmt::format("{}Compiled results differ from eager by at most {:.2g}, or {:.2g} of their size, and eager's own "
                  "rounding is {:.2g} of it. {}",
                  own, figures.absolute, figures.relative, figures.rounding,
                  figures.epsilon > kFinestOf16Bits
                      ? "torch._inductor.config.emulate_precision_casts = True makes Inductor round to 16 bits "
                        "where eager does"
                      : "No setting makes Inductor add and multiply in eager's order")};
}

}  // namespace

Seen<std::optional<Cause>> harmless_cause(const Capture& checked, Reruns& reruns, const Located& noticed,
                                          const std::string& log) {
  std::optional<Cause> cause = by_the_figures(checked, log);
  if (!cause) return cause;
  // If the program fails without those differences too, Dynamo has traced it wrongly.
  const Seen<bool> fails = fails_again(reruns.isolated("{}"), noticed);
  if (const Unsure* doubt = doubt_in(fails)) return *doubt;
  return is_seen(fails, true) ? std::nullopt : cause;
}

bool is_harmless(const Finding& finding) {
  return finding.cause && (finding.cause->kind == "rounding" || finding.cause->kind == "random");
}

}  // namespace torchtriage
