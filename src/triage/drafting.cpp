#include "triage/drafting.hpp"

#include "classify/traits.hpp"
#include "report/issue.hpp"
#include "support/errors.hpp"
#include "support/json.hpp"
#include "triage/agreement.hpp"

namespace torchtriage {
namespace {

std::string contents(const fs::path& file) { return fs::exists(file) ? read_file(file) : ""; }

/// Without a repro, a maintainer can still learn from a traceback, but not from word that some result was wrong.
bool has_something_to_show(const Finding& finding) {
  return finding.repro || (traits_of(finding.failure).sign == Sign::error && !finding.failure.exception.empty());
}

}  // namespace

void Drafter::ask_for_versions() {
  if (!versions_ && !fs::exists(folder_.versions()))
    versions_ = std::make_unique<Running>(lab_, WarmRun{{}, {Mode::versions}, std::chrono::minutes(1)});
}

void Drafter::collect_versions() {
  if (fs::exists(folder_.versions())) return;
  ask_for_versions();
  try {
    const auto text = parse_answer(versions_->finish().report);
    if (text.is_string()) write_file(folder_.versions(), redact_(text.get<std::string>()) + "\n");
  } catch (const Interrupted&) {
    // The draft then asks its reader for them.
    return;
  }
}

Finding Drafter::with_draft(Finding finding, std::size_t index, const Target& target) {
  if (finding.blame != Blame::compiler || finding.known || is_harmless(finding) || !has_something_to_show(finding))
    return finding;
  collect_versions();
  return redrafted(std::move(finding), index, target, folder_, redact_);
}

Finding redrafted(Finding finding, std::size_t index, const Target& target, const OutputFolder& out,
                  const Redactor& redact) {
  const fs::path repro = finding.repro ? fs::path(finding.repro->python) : OutputFolder::place_of(index) / "repro.py";
  const fs::path& folder = out.path();
  Attachments files{.log = finding.failure.evidence, .versions = contents(out.versions())};
  if (finding.repro) files.repro = contents(folder / repro);
  if (finding.repro && finding.repro->verified) files.log = contents((folder / repro).replace_extension(".log"));
  finding.issue = out.write_beside(repro, "issue.md", issue_text(finding, target, files, redact));
  return finding;
}

}  // namespace torchtriage
