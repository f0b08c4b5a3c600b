// report.html. Only Writer puts text of the user's into it, cleaned and escaped.

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "batch/formats.hpp"
#include "emit/templates.hpp"
#include "report/markup.hpp"
#include "report/privacy.hpp"
#include "report/summary.hpp"
#include "support/text.hpp"
#include "triage/ledger.hpp"

namespace torchtriage {
namespace {

constexpr std::size_t kMostPlaces = 200;
constexpr std::size_t kMostGroups = 500;

/// The size of the program against the number of trials, on a logarithmic scale.
std::string chart_of(const Reduction& reduction, const char* unit) {
  constexpr double kLeft = 48;
  constexpr double kRight = 620;
  constexpr double kTop = 12;
  constexpr double kBottom = 120;
  const int trials = std::max({reduction.trials, reduction.history.back().first, 1});
  const auto x = [&](int trial) { return kLeft + (kRight - kLeft) * trial / trials; };
  const auto y = [&](int size) {
    return kBottom - (kBottom - kTop) * std::log(std::max(size, 1)) / std::log(std::max(reduction.ops_before, 2));
  };
  std::string path = fmt::format("M{:.0f} {:.0f}", x(0), y(reduction.ops_before));
  for (const auto& [trial, size] : reduction.history) path += fmt::format("H{:.0f}V{:.0f}", x(trial), y(size));
  return fmt::format(
      R"(<svg viewBox="0 0 640 150" role="img" aria-label="from {0} to {1} {2}s in {3} trials">)"
      R"(<line x1="48" y1="128" x2="620" y2="128"/><path d="{4}H620"/>)"
      R"(<text x="40" y="16" text-anchor="end">{0}</text><text x="40" y="{5:.0f}" text-anchor="end">{1}</text>)"
      R"(<text x="48" y="144">0</text><text x="620" y="144" text-anchor="end">{3} trials</text></svg>)",
      reduction.ops_before, reduction.ops_after, unit, trials, path, std::max(y(reduction.ops_after) + 4, 30.0));
}

class Writer {
 public:
  explicit Writer(Redactor redact) : redact_(std::move(redact)) {}

  [[nodiscard]] std::string text(std::string_view words) const { return xml_text(redact_(words)); }
  [[nodiscard]] std::string code(std::string_view words) const { return "<code>" + text(words) + "</code>"; }

  [[nodiscard]] std::string row(const char* label, std::string_view words) const {
    return words.empty() ? "" : fmt::format("<tr><th>{}</th><td>{}</td></tr>\n", label, text(words));
  }

  [[nodiscard]] std::string place(const SourceLine& line) const {
    return code(fmt::format("{}:{}", fs::path(line.file).filename().string(), line.line));
  }

  [[nodiscard]] std::string list(const std::string& heading, const std::vector<std::string>& items) const {
    std::string html;
    for (std::size_t i = 0; i < std::min(items.size(), kMostPlaces); ++i) html += "<li>" + code(items[i]) + "</li>\n";
    if (items.size() > kMostPlaces) html += fmt::format("<li>and {} more</li>\n", items.size() - kMostPlaces);
    return html.empty() ? "" : "<h3>" + heading + "</h3>\n<ul>\n" + html + "</ul>\n";
  }

  [[nodiscard]] std::string outcomes(const char* heading, const std::vector<Experiment>& all, bool of_releases) const {
    std::string rows;
    for (const Experiment& one : all) {
      const bool is_plain = one.outcome == "fails" || one.outcome == "passes";
      rows += fmt::format("<tr><td>{}</td><td class=\"{}\">{}</td></tr>\n",
                          code(of_releases ? "torch " + one.subject : one.subject + "=" + one.value),
                          is_plain ? one.outcome : "undecided", text(one.outcome));
    }
    return rows.empty() ? "" : fmt::format("<h3>{}</h3>\n<table style=\"width: auto\">\n{}</table>\n", heading, rows);
  }

 private:
  Redactor redact_;
};

std::string facts_of(const Writer& write, const Group& group, bool is_private) {
  const Finding& finding = *group.example.finding;
  const Explanation explanation = finding.explanation.value_or(Explanation{});
  std::string rows =
      finding.blame ? write.row("Blame", fmt::format("{}: {}", name_of(*finding.blame), finding.blame_reason)) : "";
  if (const auto& line = finding.failure.user_line)
    rows += fmt::format("<tr><th>At</th><td>{} &ensp; {}</td></tr>\n", write.place(*line),
                        is_private ? "" : write.code(line->code));
  if (finding.cause) rows += write.row("Cause", finding.cause->text);
  if (finding.regression) rows += write.row("Regression", described(*finding.regression));
  rows += write.row("Subsystem", explanation.subsystem + (explanation.step.empty() ? "" : ", at " + explanation.step));
  if (finding.unblock && !finding.unblock->patch.empty())
    rows += write.row("Patch", group.file(finding.unblock->patch) + ": " + described(*finding.unblock));
  if (finding.obstacle) rows += write.row(finding.repro ? "Problem" : "No repro", finding.obstacle->reason);
  return "<table>\n" + rows + write.row("Note", group.entry.note) + write.row("Undecided", group.undecided) +
         write.row("Unfinished", group.unfinished) +
         write.row("Next", group.next_command.empty() ? finding.failure.next_step : group.next_command) + "</table>\n";
}

std::string ops_of(const Writer& write, const Repro& repro) {
  std::string rows;
  const SourceLine* last = nullptr;
  for (const Neighbour& op : repro.neighbours) {
    // A line is quoted once, and again where it comes to its guilty op.
    const bool quotes = op.line && (last == nullptr || *last != *op.line || (op.is_guilty && !(&op - 1)->is_guilty));
    if (op.follows_a_gap) rows += "<tr><td class=\"dim\">&#8942;</td></tr>\n";
    rows += fmt::format("<tr{}><td>{}</td><td style=\"white-space: nowrap\">{}</td><td>{}</td></tr>\n",
                        op.is_guilty ? " class=\"guilty\"" : "", write.code(op.name),
                        quotes ? write.place(*op.line) : "", quotes ? write.code(op.line->code) : "");
    last = op.line ? &*op.line : nullptr;
  }
  for (const SourceLine& line : rows.empty() ? repro.origins : std::vector<SourceLine>{})
    rows += fmt::format("<tr class=\"guilty\"><td></td><td>{}</td><td>{}</td></tr>\n", write.place(line),
                        write.code(without_records(line.code)));
  if (rows.empty()) return "";
  return "<h3>The guilty ops, among their "
         "neighbours</h3>\n<table>\n<thead><tr><th>Op</th><th>Line</th><th></th></tr></thead>\n" +
         rows + "</table>\n";
}

std::string section_of(const Group& group, const Overview& overview, const fs::path& folder) {
  const Finding& finding = *group.example.finding;
  const fs::path file = folder / group.repro();
  const std::string repro = fs::is_regular_file(file) ? read_file(file) : "";
  const std::string why = why_private(finding, repro);
  Redactor redact = without_data(overview.redact(), finding, repro);
  redact.learn(finding.failure.evidence);
  const bool is_verified = has_verified_repro(finding) && redact(repro) == repro;
  const Writer write(std::move(redact));

  const auto& phase = finding.failure.phase;
  std::string html = fmt::format(
      "<section id=\"{0}\">\n<h2>{1}{2} <span class=\"{3}\">{3}</span> <code class=\"dim\">{0}</code></h2>\n<pre "
      "style=\"white-space: pre-wrap\">{4}</pre>\n<p></p>{5}",
      write.text(group.entry.fingerprint), write.text(group.entry.kind),
      phase ? fmt::format(" in the {} pass", name_of(*phase)) : "", name_of(group.novelty),
      write.text(group.entry.title), facts_of(write, group, !why.empty()));
  if (finding.repro && (repro.empty() || !why.empty())) {
    html += "<h3>Repro</h3>\n<p>" + write.code(group.repro()) + " is not quoted" + (why.empty() ? "" : ": " + why) +
            ".</p>\n";
  } else if (finding.repro) {
    html += fmt::format("<h3>Repro, {}</h3>\n<div class=\"copy\"><button>Copy</button><pre>{}</pre></div>\n",
                        is_verified ? "<span class=\"passes\">verified</span>"
                                    : "<span class=\"undecided\">not verified as it stands here</span>",
                        write.text(repro)) +
            ops_of(write, *finding.repro);
  }
  if (const auto& reduction = finding.reduction; finding.repro && reduction && !reduction->history.empty()) {
    const char* unit = is_graph_form(finding.repro->form) ? "op" : "statement";
    html += fmt::format("<h3>The search: {} of {} left after {:.0f} s</h3>\n{}\n", reduction->ops_after,
                        counted(reduction->ops_before, unit), reduction->seconds, chart_of(*reduction, unit));
  }
  const Explanation explanation = finding.explanation.value_or(Explanation{});
  html += write.outcomes("Ablation", explanation.ablation, false) + write.list("Workarounds", explanation.workarounds) +
          write.outcomes("Releases", finding.bisection.empty() ? explanation.releases : finding.bisection, true);
  const bool has_places = overview.jobs().size() > 1 || !finding.failure.tests.empty();
  return html + (has_places ? write.list("In", group.places()) : "") + "</section>\n";
}

std::string index_of(const Overview& overview, const Writer& write) {
  std::string rows;
  for (const Group& group : overview.groups()) {
    rows += fmt::format(
        "<tr><td><a href=\"#{0}\">{1}</a></td><td class=\"{2}\" style=\"white-space: "
        "nowrap\">{2}</td><td>{3}</td><td>{4}</td></tr>\n",
        write.text(group.entry.fingerprint), write.text(group.entry.kind), name_of(group.novelty), group.members.size(),
        write.code(one_line(group.entry.title, 120)));
  }
  return "<p></p><table>\n<thead><tr><th>Failure</th><th>State</th><th>Jobs</th><th></th></tr></thead>\n" + rows +
         "</table>\n";
}

}  // namespace

std::string html_page(const Overview& overview, const fs::path& folder) {
  const Writer write(overview.redact());
  const auto& groups = overview.groups();
  std::string body =
      groups.size() > 1 || (overview.jobs().size() > 1 && !groups.empty()) ? index_of(overview, write) : "";
  for (std::size_t i = 0; i < std::min(groups.size(), kMostGroups); ++i)
    body += section_of(groups[i], overview, folder);
  if (groups.size() > kMostGroups) body += "<p>The other failures are left out for their number.</p>\n";

  std::vector<std::string> lost;
  std::vector<std::string> passed;
  std::vector<std::string> recompiles;
  for (const JobResult& job : overview.jobs()) {
    if (!job.error.empty()) lost.push_back(job.name + ": " + job.error);
    if (overview.status_of(job) == "passed") passed.push_back(job.name);
    for (const Recompile& one : job.report ? job.report->recompiles : std::vector<Recompile>{})
      recompiles.push_back(described(one));
  }
  const std::string rest = write.list("Recompiles", recompiles) + write.list("Jobs without a whole result", lost) +
                           write.list("Passed", passed);
  const JobResult* only = overview.jobs().size() == 1 && overview.jobs()[0].report ? overview.jobs().data() : nullptr;
  const int status = exit_status(overview.result());
  const char* verdict = status == kFailureFound ? "A failure was found"
                        : status != kNoFailure  ? "It could not be told whether all is well"
                        : groups.empty()        ? "No failure"
                                                : "Only known or ignored failures";
  const std::string torch =
      only == nullptr || only->report->target.torch.empty() ? "" : ", with torch " + only->report->target.torch;
  return fill_template("page.html.in", fmt::arg("title", verdict),
                       fmt::arg("subtitle", only != nullptr ? write.code(one_line(only->name, 300)) + write.text(torch)
                                                            : write.text(tally(overview))),
                       fmt::arg("body", body + (rest.empty() ? "" : "<section>\n" + rest + "</section>\n")),
                       fmt::arg("style", repro_templates().at("page.css.in")),
                       fmt::arg("script", repro_templates().at("page.js.in")));
}

void write_page(const fs::path& folder) {
  const Overview overview = read_overview(folder);
  const auto& report = overview.jobs().at(0).report;
  if (!overview.groups().empty() || (report && !report->recompiles.empty()))
    Ledger(folder).write("report.html", html_page(overview, folder));
}

}  // namespace torchtriage
