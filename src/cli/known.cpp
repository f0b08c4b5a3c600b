#include <fmt/format.h>

#include "batch/overview.hpp"
#include "cli/commands.hpp"
#include "report/console.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

/// Its fingerprint would change.
bool is_unsettled(const Finding& finding) {
  return !finding.unfinished.empty() && !signature_names_the_bug(finding.failure);
}

}  // namespace

int command_known_add(const fs::path& file, const std::vector<std::string>& folders,
                      const std::vector<std::string>& only, const std::string& note) {
  KnownFailures entries;
  for (const std::string& folder : folders) {
    const Overview overview = read_overview(folder);
    for (const Group& group : overview.groups()) {
      if (!only.empty() && std::ranges::count(only, group.entry.fingerprint) == 0) continue;
      if (is_unsettled(*group.example.finding)) {
        throw UsageError(
            fmt::format("the {} in {} has no lasting fingerprint until it is minimized. Run: torchtriage resume {}",
                        group.entry.kind, folder, shell_quote((folder / group.example.job->folder).string())));
      }
      entries.push_back(group.entry);
      if (!note.empty()) entries.back().note = note;
    }
  }
  for (const std::string& fingerprint : only) {
    if (find_known(entries, fingerprint) == nullptr)
      throw UsageError("no failure there has the fingerprint " + fingerprint);
  }
  const std::size_t added = add_known(file, entries);
  Console(stdout).print(fmt::format("Added {} to {}", counted(added, "failure"), file.string()));
  return kNoFailure;
}

int command_known_remove(const fs::path& file, const std::vector<std::string>& fingerprints) {
  Console(stdout).print(
      fmt::format("Removed {} from {}", counted(remove_known(file, fingerprints), "failure"), file.string()));
  return kNoFailure;
}

}  // namespace torchtriage
