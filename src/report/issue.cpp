#include "report/issue.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include "classify/classifier.hpp"
#include "classify/traits.hpp"
#include "emit/script.hpp"
#include "emit/templates.hpp"
#include "report/labels.hpp"
#include "report/markup.hpp"
#include "report/privacy.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

// A fence can be as long as the text within it, so each part is measured with its fences.
constexpr std::size_t kRoomForRepro = 24000;
constexpr std::size_t kRoomForError = 12000;
constexpr std::size_t kRoomForVersions = 14000;
constexpr std::size_t kLongestLine = 400;
constexpr std::size_t kMostRows = 12;

const std::string kSeenToFail = "The script below fails in this way by itself, in a fresh process.";
const std::string kNotSeenToFail = "The script below has **not** been seen to fail in a fresh process.";
const std::string kRewritten = "\nPrivate names in it were replaced after it was run.\n";

/// Keeps the beginning, and more of the end.
std::string trimmed(std::string_view text, std::size_t most_lines, std::size_t room) {
  const std::string clean = printable(text);
  const auto lines = lines_of(clean);
  for (;; most_lines = most_lines * 3 / 4) {
    const std::size_t omitted = lines.size() > most_lines ? lines.size() - most_lines : 0;
    std::string kept;
    for (std::size_t i = 0; i < lines.size(); ++i) {
      if (i == most_lines / 4 && omitted > 0) {
        kept += fmt::format("[{} left out]\n", counted(omitted, "line"));
        if ((i += omitted) == lines.size()) break;
      }
      kept += one_line(lines[i], kLongestLine) + "\n";
    }
    if (std::string block = fenced(kept); block.size() <= room) return block;
  }
}

std::string what_happens(const Failure& failure) {
  const Traits& traits = traits_of(failure);
  const std::string pass = failure.phase == Phase::backward ? " in the backward pass" : "";
  if (traits.sign == Sign::wrong_value) return pass.empty() ? "gives a wrong result" : "gives a wrong gradient";
  if (traits.sign == Sign::hang) return "hangs while compiling" + pass;
  if (traits.sign == Sign::crash)
    return (traits.stage == Stage::toolchain ? "crashes the toolchain" : "crashes") + pass;
  if (traits.sign == Sign::cost) return "loses to eager in " + std::string(traits.measure) + pass;
  if (traits.sign == Sign::own_test) return "shows a problem";
  if (traits.sign == Sign::lost_gradient) return "loses a gradient";
  return failure.fatal ? "fails" + pass : "falls back";
}

/// What the repro calls, or else what the program did.
std::string subject_of(const Failure& failure, const std::string& repro) {
  if (mentions(repro, "torch.onnx") || failure.signature.find("torch/onnx/") != std::string::npos)
    return "torch.onnx.export";
  if (repro.find("aoti_compile") != std::string::npos) return "AOTInductor";
  return exports(repro) || traits_of(failure).stage == Stage::exporting ? "torch.export" : "torch.compile";
}

/// The program's message has the program's sizes and names, which the reader of the repro will not see.
std::string message_of(const Finding& finding, const Attachments& files) {
  const Sign sign = traits_of(finding.failure).sign;
  const bool repro_tells = finding.failure.fatal || sign == Sign::wrong_value || sign == Sign::cost;
  if (!has_verified_repro(finding) || !repro_tells || !why_private(finding, files.repro).empty()) return finding.title;
  const auto own = classify(without_local_folders(files.log), Ending{.exit_code = 1});
  return own.empty() || own[0].exception.empty() ? finding.title : own[0].message;
}

std::string addressee_of(const Finding& finding, const Redactor& redact) {
  const std::string backend = backend_at_fault(finding);
  if (backend.empty()) {
    return "A draft for https://github.com/pytorch/pytorch/issues/new?template=pt2-bug-report.yml. Read it before you "
           "file it.\n     The first heading is the title, and each of the others is a field of the form.";
  }
  std::string name = one_line(redact(backend), 60);
  RE2::GlobalReplace(&name, R"(--+|[<>])", " ");
  return "A draft for the makers of the backend " + name + ", and not for PyTorch. Read it before you file it.";
}

std::string title_of(const Finding& finding, const std::string& message, const std::string& subject) {
  constexpr std::size_t kMostOps = 4;
  constexpr std::size_t kLongestMessage = 110;
  const Failure& failure = finding.failure;
  std::string title = subject + " " + what_happens(failure);
  std::vector<std::string> ops = finding.repro ? finding.repro->ops : std::vector<std::string>{};
  for (std::string& op : ops) op = code_span(one_line(op, 30));
  if (!ops.empty() && ops.size() <= kMostOps) title += " on " + join(ops, ", ");
  return is_textless(failure) ? title : title + ": " + code_span(one_line(message, kLongestMessage));
}

std::string description_of(const Finding& finding, const Target& target, const std::string& message,
                           const std::string& subject, bool rewritten) {
  std::string text = fmt::format("With torch {}, `{}` {}: {}", code_span(target.torch), subject,
                                 what_happens(finding.failure), code_span(message));
  if (const std::string backend = backend_at_fault(finding); !backend.empty())
    text += "\n\nThe backend is " + code_span(one_line(backend, 60)) + ".";
  if (finding.regression) text += "\n\nThis is a regression: " + code_span(described(*finding.regression)) + ".";
  if (!finding.repro) {
    return text + "\n\nThere is no repro: " + code_span(finding.obstacle.value_or(Obstacle{}).reason);
  }
  text += "\n\n" + (finding.repro->verified && !rewritten ? kSeenToFail : kNotSeenToFail);
  if (const auto& flaky = finding.flaky) text += fmt::format(" It fails {} of {} runs.", flaky->failed, flaky->runs);
  if (!finding.unfinished.empty()) text += " The search was cut short, so a shorter script may fail too.";
  if (!finding.repro->needs.empty()) text += " It needs " + code_span(join(finding.repro->needs, "; ")) + ".";
  return text;
}

std::string left_out(const std::string& why) {
  return "<!-- The repro is left out: " + why + ". Read `repro.py`, and paste it here if it may be public. -->\n";
}

/// The first block of Python in a draft, and the code within its fences. Both are empty if there is none.
std::pair<std::string, std::string> quote_in(const std::string& draft) {
  static const RE2 kOpening("(?m)^(```+)python\n", RE2::Latin1);
  re2::StringPiece rest(draft);
  re2::StringPiece fence;
  if (!RE2::FindAndConsume(&rest, kOpening, &fence)) return {};
  const std::string_view after(rest.data(), rest.size());
  const std::size_t size = std::min(after.find("\n" + std::string(fence) + "\n"), after.size()) + 1;
  return {{fence.data(), after.data() + std::min(size + fence.size() + 1, after.size())},
          std::string(after.substr(0, size))};
}

std::string repro_of(const Finding& finding, const std::string& script, const Redactor& redact) {
  if (script.empty()) return "";
  if (const std::string why = why_private(finding, script); !why.empty()) return left_out(why);
  const std::string clean = redact(script);
  const std::string block = fenced(clean, "python");
  if (block.size() > kRoomForRepro) return "It is too long to quote here: see the attached `repro.py`.\n";
  return clean == script ? block : block + kRewritten;
}

std::string row(const std::string& first, const std::string& outcome) {
  const bool plain = outcome == "fails" || outcome == "passes";
  return "| " + first + " | " + (plain ? outcome : code_span(one_line(outcome, 120), true)) + " |\n";
}

std::string ablation_of(const Finding& finding, const std::string& repro) {
  if (!finding.repro || !finding.repro->verified) return "";
  std::string text = "**Ablation**\n\n| Change | The repro |\n|---|---|\n" + row("None", "fails");
  text += row(exports(repro) ? "The module called eagerly" : "`TORCHDYNAMO_DISABLE=1`", "passes");
  for (const Experiment& one : finding.explanation.value_or(Explanation{}).ablation) {
    const std::string value = one.subject == "dynamic" ? one.value : python_quote(one.value);
    text += row(code_span(one.subject + "=" + value, true), one.outcome);
  }
  if (!finding.explanation && !finding.backend.empty())
    text += "\nThe first backend that it was seen to fail with is " + code_span(finding.backend) + ".\n";
  return text + "\n";
}

std::string explanation_of(const Explanation& explanation) {
  std::string text;
  if (!explanation.subsystem.empty()) {
    text += "**Compiler bisector:** " + code_span(explanation.subsystem) +
            (explanation.step.empty() ? "" : ", at " + code_span(explanation.step)) + "\n\n";
  }
  if (!explanation.workarounds.empty()) text += "**Workarounds**, each of which makes the repro pass:\n\n";
  for (std::size_t i = 0; i < std::min(explanation.workarounds.size(), kMostRows); ++i)
    text += "- " + code_span(one_line(explanation.workarounds[i], 150)) + "\n";
  if (!explanation.workarounds.empty()) text += "\n";
  if (!explanation.releases.empty()) text += "| torch | The repro |\n|---|---|\n";
  for (std::size_t i = 0; i < std::min(explanation.releases.size(), kMostRows); ++i)
    text += row(code_span(one_line(explanation.releases[i].subject, 40), true), explanation.releases[i].outcome);
  if (!explanation.releases.empty()) text += "\n";
  if (!explanation.trace.empty()) text += "<!-- Attach torch_trace.log, the repro's TORCH_TRACE log, here. -->\n\n";
  return text;
}

}  // namespace

std::string shareable_draft(const std::string& draft, const Finding& finding, const Redactor& redact, bool any_repro) {
  const auto [block, code] = quote_in(draft);
  if (const std::string why = any_repro ? "" : why_private(finding, code); !why.empty())
    return without_data(redact, finding, code)(replace_all(draft, block, left_out(why)));
  const bool verified = finding.repro && finding.repro->verified && redact(code) == code;
  return redact(verified ? draft : replace_all(draft, kSeenToFail, kNotSeenToFail));
}

std::optional<bool> quotes_repro(const std::string& draft, const std::string& repro) {
  const std::string block = quote_in(draft).first;
  if (block.empty() || draft.find(block + kRewritten) != std::string::npos) return std::nullopt;
  return block == fenced(repro, "python");
}

std::string without_local_folders(std::string text) {
  static const RE2 kFolders(R"(/[^\s"'(:]*/(?:(?:site|dist)-packages|shared/trial\d+/alone|shared/trial\d+)/)",
                            RE2::Latin1);
  RE2::GlobalReplace(&text, kFolders, "");
  return text;
}

std::string issue_text(const Finding& finding, const Target& target, const Attachments& files,
                       const Redactor& redactor) {
  constexpr std::size_t kErrorLines = 80;
  constexpr std::size_t kVersionLines = 250;
  Redactor redact = without_data(redactor, finding, files.repro);
  redact.learn(finding.failure.evidence);
  const bool is_private = !why_private(finding, files.repro).empty();
  const bool rewritten = !is_private && redact(files.repro) != files.repro;
  std::vector<std::string> labels = labels_for(finding);
  for (std::string& label : labels) label = code_span(label);
  const std::string message = redact(message_of(finding, files));
  const std::string subject = subject_of(finding.failure, files.repro);
  const std::string findings = ablation_of(finding, files.repro) +
                               explanation_of(finding.explanation.value_or(Explanation{})) +
                               (labels.empty() ? "" : "Suggested labels: " + join(labels, ", ") + "\n");
  // Triton's bindings list what they leaked as Python exits, which has nothing to do with the failure.
  const std::string log = files.log.substr(0, files.log.find("nanobind: leaked "));
  // A repro's own traceback quotes its lines.
  const std::string error = redact(without_local_folders(is_private ? finding.failure.evidence : log));
  return fill_template(
      "issue.md.in", fmt::arg("addressee", addressee_of(finding, redact)),
      fmt::arg("title", title_of(finding, message, subject)),
      fmt::arg("description", redact(description_of(finding, target, message, subject, rewritten))),
      fmt::arg("repro", repro_of(finding, files.repro, redact)), fmt::arg("findings", redact(findings)),
      fmt::arg("error", trimmed(error.empty() ? message : error, kErrorLines, kRoomForError)),
      fmt::arg("versions", files.versions.empty() ? "<!-- Paste the output of: python -m torch.utils.collect_env -->\n"
                                                  : trimmed(redact(files.versions), kVersionLines, kRoomForVersions)));
}

}  // namespace torchtriage
