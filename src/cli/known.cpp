#include <algorithm>

#include <fmt/format.h>

#include "batch/overview.hpp"
#include "classify/identity.hpp"
#include "cli/commands.hpp"
#include "report/console.hpp"
#include "report/fingerprint.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

/// Empty for a group that can be listed.
std::string why_left(const Group& group) {
  const Finding& finding = *group.example.finding;
  if (stands_for_unread(finding.failure)) return "it stands for failures that were not read";
  if (group.novelty == Novelty::known || has_final_fingerprint(finding)) return "";
  return "it has no lasting fingerprint until it is minimized. Run: " + group.next_command;
}

}  // namespace

int command_known_add(const fs::path& file, const std::vector<std::string>& folders,
                      const std::vector<std::string>& only, const std::string& note) {
  KnownFailures entries;
  std::vector<std::string> left;
  std::vector<std::string> jobs_left;
  std::vector<std::string> missing = only;
  for (const std::string& folder : folders) {
    const Overview overview = read_overview(folder);
    for (const Group& group : overview.groups()) {
      const KnownFailure& entry = group.entry;
      if (!only.empty() && std::ranges::count(only, entry.fingerprint) == 0) continue;
      std::erase(missing, entry.fingerprint);
      if (const std::string why = why_left(group); !why.empty()) {
        left.push_back(fmt::format("Left out the {} {} in {}: {}", entry.kind, entry.fingerprint, folder, why));
        continue;
      }
      entries.push_back(entry);
      if (!note.empty()) entries.back().note = note;
    }
    for (const JobResult& job : overview.jobs()) {
      if (only.empty() && !job.error.empty())
        jobs_left.push_back(one_line(fmt::format("No entry can excuse {}: {}", job.name, job.error), 500));
    }
  }
  if (!missing.empty()) throw UsageError("no failure there has the fingerprint " + missing[0]);
  const std::size_t added = add_known(file, entries);
  Console(stdout).print(fmt::format("Added {} to {}", counted(added, "failure"), file.string()));
  Console err(stderr);
  for (const std::string& line : left) err.print(line);
  for (const std::string& line : jobs_left) err.print(line);
  return left.empty() ? kNoFailure : kBadUsage;
}

int command_known_remove(const fs::path& file, const std::vector<std::string>& fingerprints) {
  Console(stdout).print(
      fmt::format("Removed {} from {}", counted(remove_known(file, fingerprints), "failure"), file.string()));
  return kNoFailure;
}

}  // namespace torchtriage
