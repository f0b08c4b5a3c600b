#pragma once

#include "capture/source_forms.hpp"
#include "oracle/trials.hpp"
#include "triage/milestone.hpp"

namespace torchtriage {

/// Minimizes one form, telling the listener of each improvement. Returns the first backend that fails, which is empty
/// if none is needed, or nothing if the form does not show the failure.
std::optional<std::string> reduce_source(Trials& trials, const Failure& failure, const SourceForm& form,
                                         const MilestoneListener& listener);

/// The form as it is. Empty if it is not Python.
Script whole_script(Trials& trials, const SourceForm& form);

/// What a script imports besides torch and the standard library, as "name==version".
std::vector<std::string> packages_of(Trials& trials, const Script& script);

/// The functions, methods and operators that it uses, but for those that every repro needs.
std::set<std::string> ops_called(const Script& script);

/// Lines with code.
int count_statements(const Script& script);

}  // namespace torchtriage
