#pragma once

#include "report/report.hpp"

namespace torchtriage {

/// A hash that tells a command from others, whichever Python runs it and wherever `folder`, which it runs in, lies.
std::string identity_of(const std::vector<std::string>& command, const std::string& folder, const std::string& label);

/// Whether only the ops that are left after minimizing tell this bug from others.
bool is_named_by_ops(const Finding& finding);

/// Whether `resume` can no longer change its fingerprint.
bool has_final_fingerprint(const Finding& finding);

/// Whether enough has been found out for an entry with its fingerprint to be about this very bug.
bool can_be_recognized(const Finding& finding);

/// The same for one bug in any model, and different between bugs. docs/ci.md says what it is made from. Users keep
/// fingerprints in files, so a known finding has that of its entry, and a stored one keeps its own.
std::string fingerprint_of(const Finding& finding, const Target& target);

/// The one that this release gives it. After a change here, find_known() has to accept the earlier one too.
std::string fresh_fingerprint_of(const Finding& finding, const Target& target);

/// The one that release b14eb89 gave it, which other bugs may share.
std::string former_fingerprint_of(const Finding& finding, const Target& target);

/// The fingerprint that a finding which is named by its ops would have with these.
std::string fingerprint_with(const Failure& failure, const std::vector<std::string>& ops,
                             const std::vector<std::string>& dtypes);

/// The dtypes that a repro's text names, but for float32. Sorted.
std::vector<std::string> dtypes_in(std::string_view script);

}  // namespace torchtriage
