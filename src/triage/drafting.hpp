#pragma once

#include "triage/session.hpp"

namespace torchtriage {

/// Has the worker run collect_env in the background, unless the folder has its output or it has been asked already.
void ask_for_versions(Session& session);

/// Writes issue.md for a finding that the compiler is to blame for.
void draft_issue(Session& session, std::size_t index);

}  // namespace torchtriage
