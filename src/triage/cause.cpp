#include "triage/cause.hpp"

#include <re2/re2.h>

#include "capture/mismatch.hpp"
#include "capture/questions.hpp"
#include "capture/source_forms.hpp"
#include "classify/stack.hpp"
#include "classify/traits.hpp"

namespace torchtriage {

std::optional<Cause> gradient_cause(const Judgement& judgement, const Site& site) {
  static const std::map<std::string, std::string> kTexts{
      {"no_grad", "the gradient was lost where gradients were turned off"},
      {"detach", "the gradient was lost where a tensor was detached from its graph"},
      {"integer", "the gradient was lost in an op with an integer or boolean result"},
      {"frozen", "the gradient was lost where requires_grad was turned off"},
      {"nothing", "nothing that the result was computed from requires a gradient"}};
  const auto& note = judgement.gradient;
  if (judgement.blame == Blame::compiler) {
    const bool created = note && note->cause == "created";
    return Cause{"compiled_region",
                 created ? "the compiled region dropped the gradient of a tensor made inside it"
                         : "the gradient was lost in the compiled region",
                 created ? note->line : compiled_function(site), created ? note->op : ""};
  }
  if (judgement.blame != Blame::user || !note || !kTexts.contains(note->cause)) return std::nullopt;
  if (note->op == "checkpoint") {
    return Cause{
        note->cause,
        "reentrant checkpointing gives no gradient when none of its inputs needs one: pass use_reentrant=False",
        note->line};
  }
  return Cause{note->cause, kTexts.at(note->cause), note->line};
}

std::optional<Cause> constraint_cause(const Failure& failure, const Site& site) {
  const SizeRecord* size = what_broke_a_constraint(site, failure);
  if (size == nullptr) return std::nullopt;
  const std::string subject = size->op.empty() || size->op == "python" ? "this line" : size->op + " on this line";
  return Cause{"constraint",
               subject + (size->op.empty() ? " depends on the value of a size that was to be dynamic"
                                           : " makes a constant of a size that was to be dynamic"),
               classification::user_line_of(size->lines)};
}

std::optional<Cause> fallback_cause(const Failure& failure, const std::vector<GraphForm>& forms) {
  static const RE2 kMutated(R"(([LG]\['\w+'\]))");
  static const RE2 kGuard(R"(last reason: (?:[\d/_]+: )?(.*))");
  for (const GraphForm& form : forms) {
    if (!form.mutation) continue;
    const auto origin = form.origins.find(form.mutation->op);
    return Cause{"mutation", "the input " + plain_name(form.mutation->input) + " is changed in place",
                 origin == form.origins.end() ? failure.user_line : origin->second};
  }
  const std::string text = failure.message + "\n" + failure.evidence;
  std::string found;
  if (traits_of(failure).sign == Sign::mutation && RE2::PartialMatch(text, kMutated, &found)) {
    return Cause{"mutation", "the input " + plain_name(found) + " is changed in place", failure.user_line};
  }
  if (RE2::PartialMatch(text, kGuard, &found))
    return Cause{"guard", "this guard kept failing: " + plain_name(found), failure.user_line};
  return std::nullopt;
}

}  // namespace torchtriage
