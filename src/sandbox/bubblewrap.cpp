#include "sandbox/bubblewrap.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "support/files.hpp"

namespace torchtriage::sandbox {
namespace {

using Words = std::vector<std::string>;

void append(Words& line, const Words& words) { line.insert(line.end(), words.begin(), words.end()); }

Words copy_options(const fs::path& path) {
  const int file = open(path.c_str(), O_RDONLY);
  if (file < 0) return {};
  std::error_code error;
  const auto mode = static_cast<unsigned>(fs::status(path, error).permissions() & fs::perms::all);
  return {"--perms", fmt::format("{:04o}", mode), "--file", std::to_string(file), path};
}

/// Entries of a busy folder such as /tmp come and go, so one that has vanished is left out.
Words view_options(const fs::path& path, View view) {
  std::error_code error;
  switch (view) {
    case View::read_only:
      return {"--ro-bind-try", path, path};
    case View::shared:
      return {"--bind", path, path};
    case View::overlay:
      return {"--bind-try", path, path};
    case View::replica:
      // bubblewrap's root starts as an empty private folder.
      return path == "/" ? Words{} : Words{"--tmpfs", path};
    case View::copy:
      return copy_options(path);
    case View::link:
      const fs::path target = fs::read_symlink(path, error);
      return error ? Words{} : Words{"--symlink", target, path};
  }
  return {};
}

}  // namespace

Words prepare_bubblewrap(const Layout& layout, const fs::path& folder, bool network) {
  Words line{"bwrap", "--die-with-parent", "--unshare-pid", "--as-pid-1", "--unshare-ipc", "--cap-drop", "ALL"};
  if (!network) append(line, {"--unshare-net"});
  // Root keeps its access to other users' files. Neither capability lets it write to a read-only mount or remount one.
  if (geteuid() == 0) append(line, {"--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER"});

  append(line, view_options("/", layout.contains("/") ? layout.at("/") : View::read_only));
  append(line, {"--proc", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm"});
  for (const fs::path& device : accelerator_devices()) append(line, {"--dev-bind-try", device, device});
  for (const auto& [path, view] : layout) {
    if (path != "/") append(line, view_options(path, view));
  }
  append(line, {"--chdir", folder, "--"});
  return line;
}

}  // namespace torchtriage::sandbox
