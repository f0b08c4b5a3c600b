#include "batch/share.hpp"

#include <set>

#include "batch/formats.hpp"
#include "report/issue.hpp"
#include "report/privacy.hpp"
#include "report/secret_marks.hpp"
#include "report/secret_names.hpp"
#include "support/json.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {
namespace {

/// Calls `visit` with each string and the name of its field. Words of torchtriage's own are left out.
template <class Visit>
void for_each_string(Json& json, const Visit& visit, const std::string& field = "") {
  static const std::set<std::string> kOwn{"class", "blame", "phase", "form", "fingerprint", "identity", "unfinished"};
  if (json.is_string() && !kOwn.contains(field)) visit(json.get_ref<std::string&>(), field);
  if (!json.is_structured()) return;
  for (const auto& member : json.items()) {
    const bool inherits = json.is_array() || field == "symptom";
    for_each_string(member.value(), visit, inherits ? field : member.key());
  }
}

/// String by string, since JSON's escapes could hide a secret, and a replacement could break them.
void clean(Json& json, const Redactor& redact) {
  // These are made from a message by taking out its quotes and numbers.
  static const std::set<std::string> kNormalized{"signature", "detail", "spot", "symptom"};
  std::string whole;
  for_each_string(json, [&](const std::string& text, const std::string&) { whole += text + "\n"; });
  const std::vector<std::string_view> present = redact.known_secrets_in(whole);
  for_each_string(json, [&](std::string& text, const std::string& field) {
    text = kNormalized.contains(field) ? redact.word_by_word(text, present) : redact(text);
  });
}

/// Copies the folder of one run. Only the files that its report names are taken, since data can have any name.
class RunCopy {
 public:
  RunCopy(fs::path from, fs::path to, Redactor redact, bool all_repros)
      : from_(std::move(from)), to_(std::move(to)), redact_(std::move(redact)), all_repros_(all_repros) {}

  /// Returns its remarks on the repros.
  std::vector<std::string> make() {
    const Report report = OutputFolder::read_report(from_);
    Json json = parse_json(read_file(from_ / "report.json"));
    // What one field shows to be a secret, another may hold in part or without its name.
    for_each_string(json, [&](const std::string& text, const std::string&) { redact_.learn(text); });
    const Redactor secrets = redact_;
    for (const Finding& finding : report.findings) {
      if (!all_repros_) redact_ = without_data(redact_, finding, finding.repro ? text_of(finding.repro->python) : "");
    }
    copy("collect_env.txt");
    for (std::size_t i = 0; i < report.findings.size(); ++i) {
      const Finding& finding = report.findings[i];
      if (finding.repro) copy_repro(finding, json["failures"][i]);
      if (finding.unblock) withhold_patch(*finding.unblock, json["failures"][i]["unblock"]);
      copy_draft(finding, secrets);
    }
    for (const std::string& remark : remarks_) json["notes"].push_back(remark);
    clean(json, redact_);
    write_file(to_ / "report.json", json_text(json));
    return remarks_;
  }

 private:
  /// Empty unless it is a plain file within the folder.
  [[nodiscard]] std::string text_of(const fs::path& name) const {
    const bool within = name.is_relative() && std::ranges::count(name, fs::path("..")) == 0;
    return within && fs::is_regular_file(fs::symlink_status(from_ / name)) ? read_file(from_ / name) : "";
  }

  void copy(const fs::path& name) const {
    if (const std::string text = text_of(name); !text.empty()) write_file(to_ / name, redact_(text));
  }

  void copy_repro(const Finding& finding, Json& entry) {
    const Repro& repro = finding.repro.value();
    const fs::path name = repro.python;
    const std::string text = text_of(name);
    entry["repro"]["verified"] = repro.verified;
    if (const std::string why = all_repros_ ? "" : why_private(finding, text); !why.empty()) {
      remarks_.push_back(repro.python + " was not shared: " + why + ".");
      entry["repro"]["neighbours"] = Json::array();
      return;
    }
    if (redact_(text) != text) {
      const std::string reason = "private text in it was replaced for sharing, and it has not been run since";
      entry["repro"]["verified"] = false;
      if (repro.verified) entry["no_repro"] = {{"step", "verify"}, {"reason", reason}};
      remarks_.push_back(repro.python + " is not verified: " + reason + ".");
    }
    copy(name);
    copy(fs::path(name).replace_extension(".log"));
    if (repro.cpp) copy(repro.cpp->path);
    if (repro.cpp) copy(name.parent_path() / "CMakeLists.txt");
    if (repro.kernel) copy(repro.kernel->path);
    copy(repro.test);
    copy(repro.passing);
    if (finding.explanation) copy(finding.explanation->trace);
  }

  void withhold_patch(const Unblocked& unblocked, Json& entry) {
    if (unblocked.patch.empty()) return;
    entry["patch"] = nullptr;
    entry["no_patch"] = remarks_.emplace_back(unblocked.patch + " was not shared: it quotes your source.");
  }

  /// What the user has pasted into a draft is meant to be seen, but for its secrets.
  void copy_draft(const Finding& finding, const Redactor& secrets) const {
    const std::string draft = text_of(finding.issue);
    if (draft.empty()) return;
    const bool edited = Ledger(from_).state_of(finding.issue) == Ledger::State::edited;
    write_file(to_ / finding.issue, shareable_draft(draft, finding, edited ? secrets : redact_, all_repros_ || edited));
  }

  fs::path from_;
  fs::path to_;
  Redactor redact_;
  bool all_repros_;
  std::vector<std::string> remarks_;
};

}  // namespace

Redactor redactor_for(const fs::path& folder) {
  Redactor redact = Redactor::for_this_machine(current_environment());
  if (!holds_a_batch(folder)) {
    redact.learn(OutputFolder::read_report(folder).target.command);
    recall_secrets(folder, redact);
    return redact;
  }
  const Plan plan = read_plan(folder);
  for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
    redact.learn(plan.jobs[i].command);
    redact.learn(plan.jobs[i].environment);
    recall_secrets(folder / job_folder(i), redact);
  }
  return redact;
}

std::vector<std::string> share(const Overview& overview, const fs::path& folder, const fs::path& copy,
                               bool all_repros) {
  const Redactor& redact = overview.redact();
  if (holds_a_batch(folder)) {
    Json plan = parse_json(read_file(folder / "plan.json"));
    // However short a password is, its variable gives it away.
    for_each_string(plan, [](std::string& text, const std::string& field) {
      if (is_secret_setting(field, text)) text = "REDACTED";
    });
    clean(plan, redact);
    write_file(copy / "plan.json", json_text(plan));
  }
  std::vector<std::string> remarks;
  for (const JobResult& job : overview.jobs()) {
    // A job that was not run has neither file, and a merge has to see that.
    const fs::path error = job.folder.string() + ".error";
    if (!job.error.empty() && (fs::exists(folder / error) || fs::exists(folder / job.folder / "report.json")))
      write_file(copy / error, job.error);
    if (!job.report) continue;
    for (const std::string& remark : RunCopy(folder / job.folder, copy / job.folder, redact, all_repros).make())
      remarks.push_back((job.folder / remark).string());
  }
  // From the copy, so that they say of each repro what is true of its copy.
  write_summaries(read_overview(copy), copy);
  fs::remove(copy / kLedgerName);
  // It marks a batch as finished.
  if (!fs::exists(folder / "batch.json")) fs::remove(copy / "batch.json");
  return remarks;
}

}  // namespace torchtriage
