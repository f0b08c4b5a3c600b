#pragma once

#include <nlohmann/json_fwd.hpp>

#include "report/report.hpp"
#include "support/files.hpp"

namespace torchtriage {

using KnownFailures = std::vector<KnownFailure>;

/// What decides the exit status.
struct Policy {
  KnownFailures known;
  /// The classes that fail the job. Empty for all.
  std::vector<std::string> fail_on;
};

nlohmann::ordered_json known_json(const KnownFailure& entry);
KnownFailure read_known(const nlohmann::ordered_json& entry);

/// An empty file is an empty list. Throws UsageError.
KnownFailures read_known_file(const fs::path& file);

/// Both leave all else in the file as it is, and return how many entries they changed. Any number of
/// processes can do so at once. Throw UsageError.
std::size_t add_known(const fs::path& file, const KnownFailures& entries);
std::size_t remove_known(const fs::path& file, const std::vector<std::string>& fingerprints);

/// Null if there is none.
const KnownFailure* find_known(const KnownFailures& known, std::string_view fingerprint);

/// The entry that lists this finding, whichever release made it. Null also while that cannot be told yet.
const KnownFailure* find_known(const KnownFailures& known, const Finding& finding, const Target& target);
/// Whether an entry has a class that the finding has or may get, so that it could turn out to be known.
bool could_hold(const KnownFailures& known, const Finding& finding);

KnownFailure entry_for(const Finding& finding, const Target& target);

/// Takes out of `entries` those that the report shows, or may show.
void strike_seen(KnownFailures& entries, const Report& report);

}  // namespace torchtriage
