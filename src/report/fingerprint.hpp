#pragma once

#include "report/report.hpp"

namespace torchtriage {

/// A hash that tells a command from others, whichever Python runs it and wherever `folder`, which it runs in, lies.
std::string identity_of(const std::vector<std::string>& command, const std::string& folder, const std::string& label);

/// Whether only the ops that are left after minimizing tell this bug from others.
bool is_named_by_ops(const Finding& finding);

/// The same for one bug in any model, and different between bugs. docs/ci.md says what it is made from. Users keep
/// fingerprints in files, so a change here needs a migration.
std::string fingerprint_of(const Finding& finding, const Target& target);

/// The fingerprint that a finding which is named by its ops would have with these.
std::string fingerprint_with(const Failure& failure, const std::vector<std::string>& ops,
                             const std::vector<std::string>& dtypes);

/// The dtypes that a repro's text names, but for float32. Sorted.
std::vector<std::string> dtypes_in(std::string_view script);

}  // namespace torchtriage
