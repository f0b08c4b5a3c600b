#include "symptom/control.hpp"

#include <algorithm>

#include "capture/questions.hpp"
#include "classify/traits.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace torchtriage {

std::optional<GradientNote> gradient_note(std::string_view output) {
  constexpr std::string_view kMark = "torchtriage gradient: ";
  const std::size_t at = output.rfind(kMark);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view rest = output.substr(at + kMark.size());
  const auto note = parse_answer(rest.substr(0, rest.find('\n')));
  if (!note.is_object()) return std::nullopt;
  const auto& line = note.at("line");
  GradientNote found{.cause = note.at("cause"), .op = note.at("op")};
  if (!line.is_null()) found.line = {line.at(0), line.at(1), line.at(2), line.at(3)};
  return found;
}

Compiler compiler_at(const Site& site, const Failure& failure) {
  const Stage stage = traits_of(failure).stage;
  if (stage == Stage::exporting) return Compiler::exporter;
  if (site.process == nullptr || !(follows_an_export(site) || is_in_an_exported_graph(site))) return Compiler::dynamo;
  const bool afterwards = stage == Stage::program || stage == Stage::running || is_unexplained(failure) ||
                          traits_of(failure).sign == Sign::lost_gradient;
  return afterwards ? Compiler::exported_program : Compiler::exporter;
}

std::string control_for_rerun(const Site& site, const Failure& failure) {
  // The last call was no export, so the rerun cannot end there. A saved model has made no call at all.
  if (site.process != nullptr && is_in_an_exported_graph(site) && !follows_an_export(site))
    return site.process->records.calls.empty() ? "" : "exported";
  const Compiler compiler = compiler_at(site, failure);
  if (compiler == Compiler::exporter) return "export " + std::to_string(site.call);
  if (compiler == Compiler::exported_program) return "exported";
  return failure.kind == FailureClass::missing_grad_fn ? "gradients" : "";
}

Control Control::passing(Compiler compiler) {
  const char* variable = compiler == Compiler::exporter ? "export 0" : compiler == Compiler::dynamo ? "" : "exported";
  return Control(Spec{}.with("expects", "pass").with("variable", variable));
}

Control Control::losing_gradient(const std::string& cause) {
  return Control(Spec{}.with("expects", "lost gradient").with("cause", cause).with("variable", "gradients"));
}

Seen<bool> Control::is_met_by(const RunResult& uncompiled) const {
  if (const auto doubt = uncompiled.doubt()) return *doubt;
  if (blames_the_compiler()) return uncompiled.passed();
  const auto note = gradient_note(uncompiled.output);
  return note && note->cause == spec_.text("cause");
}

std::string Control::description(const Script& script) const {
  if (!blames_the_compiler()) return "The program fails without compilation too.";
  return variable().empty() || !exports(script.text) ? "Passes with compilation off (TORCHDYNAMO_DISABLE=1)."
                                                     : "The module runs when it is called eagerly.";
}

}  // namespace torchtriage
