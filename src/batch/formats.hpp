#pragma once

#include "batch/overview.hpp"
#include "report/console.hpp"

namespace torchtriage {

/// batch.json.
std::string overview_json(const Overview& overview);
nlohmann::ordered_json groups_json(const Overview& overview);

std::string junit_xml(const Overview& overview);

/// Quotes the repros that it finds below `folder`. It fits GitHub's limit for a job summary.
std::string markdown_summary(const Overview& overview, const fs::path& folder);

/// report.html: one file that needs no other, cleaned as the drafts are.
std::string html_page(const Overview& overview, const fs::path& folder);
/// Writes the page of a run that has anything to show.
void write_page(const fs::path& folder);

/// The counts of jobs and failures, on one line.
std::string tally(const Overview& overview);

/// Workflow commands, one a line, that annotate the user's lines below `workspace`.
std::string github_annotations(const Overview& overview, const fs::path& workspace);

void print_overview(Console& console, const Overview& overview, const fs::path& folder);

/// `format` is text, json, markdown or junit.
void print_as(Console& console, const std::string& format, const Overview& overview, const fs::path& folder);

/// Writes batch.json, junit.xml, summary.md and report.html.
void write_summaries(const Overview& overview, const fs::path& folder);

}  // namespace torchtriage
