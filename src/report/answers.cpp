#include "report/answers.hpp"

#include <cmath>

#include <fmt/format.h>

#include "support/json.hpp"

namespace torchtriage {

Json release_json(const Experiment& release) {
  return {{"torch", release.subject}, {"python", release.value}, {"outcome", release.outcome}};
}

Experiment read_release(const Json& json) { return {json.at("torch"), json.at("python"), json.at("outcome")}; }

Json regression_json(const Regression& regression) {
  Json json{{"good", regression.good}, {"bad", regression.bad}};
  if (regression.is_bisected) json["untested"] = regression.untested;
  return json;
}

Regression read_regression(const Json& json) {
  return {json.at("good"), json.at("bad"), json.contains("untested"),
          json.value("untested", std::vector<std::string>{})};
}

Json unblocked_json(const Unblocked& unblocked) {
  const auto tried = [](const Experiment& one) {
    return Json{{"kind", one.subject}, {"change", one.value}, {"outcome", one.outcome}};
  };
  return {{"patch", or_null(unblocked.patch)},
          {"kind", or_null(unblocked.kind)},
          {"change", or_null(unblocked.change)},
          {"share_compiled", or_null(unblocked.share_compiled)},
          {"uses_inductor", unblocked.uses_inductor},
          {"results_checked", unblocked.results_checked},
          {"ran_to_the_end", unblocked.ran_to_the_end},
          {"no_patch", or_null(unblocked.no_patch)},
          {"unsure", unblocked.is_unsure},
          {"tried", array_of(unblocked.tried, tried)}};
}

Unblocked read_unblocked(const Json& json) {
  Unblocked unblocked{text_field(json, "patch"),  text_field(json, "kind"),
                      text_field(json, "change"), optional_field<double>(json, "share_compiled"),
                      json.at("uses_inductor"),   json.at("results_checked"),
                      json.at("ran_to_the_end"),  text_field(json, "no_patch"),
                      json.at("unsure")};
  for (const Json& one : json.at("tried"))
    unblocked.tried.push_back({one.at("kind"), one.at("change"), one.at("outcome")});
  return unblocked;
}

std::string described(const Regression& regression) {
  std::string text = fmt::format("it passes with torch {} and fails with {}", regression.good, regression.bad);
  if (!regression.is_bisected) return text;
  return text + (regression.untested.empty()
                     ? ", the next release"
                     : "; between them, " + join(regression.untested, ", ") + " gave no answer");
}

std::string described(const Unblocked& unblocked) {
  std::string text = unblocked.change + ".";
  if (unblocked.share_compiled)
    text += fmt::format(" {:.0f}% of the ops are still compiled", std::floor(100 * *unblocked.share_compiled)) +
            (unblocked.uses_inductor ? ", by Inductor." : ", but not by Inductor.");
  return text + (unblocked.ran_to_the_end ? " The job ran to its end" : " The job got past the failure") +
         (unblocked.results_checked ? ", and its results agree with eager." : ". No result could be checked.");
}

std::string described(const Recompile& recompile) {
  const SourceLine& function = recompile.function;
  return fmt::format("{} ({}:{}) was recompiled {}{}: {}", function.function,
                     fs::path(function.file).filename().string(), function.line, counted(recompile.count, "time"),
                     recompile.argument.empty() ? "" : " for " + recompile.argument, recompile.guard);
}

}  // namespace torchtriage
