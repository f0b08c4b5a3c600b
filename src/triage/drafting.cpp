#include "triage/drafting.hpp"

#include <nlohmann/json.hpp>

#include "report/issue.hpp"
#include "sandbox/interrupt.hpp"

namespace torchtriage {
namespace {

std::string contents(const fs::path& file) { return fs::exists(file) ? read_file(file) : ""; }

void collect_versions(Session& session) {
  ask_for_versions(session);
  try {
    while (session.versions_run && interrupt_signal() == 0) {
      if (const auto run = session.worker->take(*session.versions_run)) {
        session.versions_run.reset();
        const auto text = nlohmann::json::parse(run->report, nullptr, false);
        if (text.is_string()) write_file(session.folder.versions(), session.redact(text.get<std::string>()) + "\n");
        return;
      }
      session.worker->pump();
    }
  } catch (const WorkerError&) {
    session.versions_run.reset();
  }
}

}  // namespace

void ask_for_versions(Session& session) {
  if (session.versions_run || !session.worker || !session.worker->ready() || fs::exists(session.folder.versions()))
    return;
  session.versions_run = session.worker->start({}, {Worker::Mode::versions}, std::chrono::minutes(1));
}

void draft_issue(Session& session, std::size_t index) {
  Finding& finding = session.report.findings.at(index);
  if (finding.blame != Blame::compiler || finding.known) return;
  session.begin("draft");
  collect_versions(session);
  const fs::path repro = finding.repro ? fs::path(finding.repro->python) : OutputFolder::place_of(index) / "repro.py";
  const fs::path& folder = session.folder.path();
  Attachments files{.log = finding.failure.evidence, .versions = contents(session.folder.versions())};
  if (finding.repro) files.repro = contents(folder / repro);
  if (finding.repro && finding.repro->verified) files.log = contents((folder / repro).replace_extension(".log"));
  finding.issue =
      session.folder.write_beside(repro, "issue.md", issue_text(finding, session.report.target, files, session.redact));
}

}  // namespace torchtriage
