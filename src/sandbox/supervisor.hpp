#pragma once

#include <filesystem>

namespace torchtriage::sandbox {

/// For a newly forked process with all signals blocked. It forks again, and returns only in the child, which is to
/// become the command. The caller stays behind as a supervisor that adopts the command's orphans. When the command ends
/// or the other end of `control` closes, it kills what is left, sends Notice::Kind::ended, hangs up, removes `scratch`
/// and exits.
///
/// With `share_terminal` the command stays in this program's process group, the only one that may read the terminal.
void fork_under_supervisor(int control, bool share_terminal, const std::filesystem::path& scratch);

}  // namespace torchtriage::sandbox
