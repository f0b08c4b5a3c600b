#include "sandbox/bubblewrap.hpp"

#include <unistd.h>

#include "sandbox/machine.hpp"
#include "sandbox/overlays.hpp"
#include "support/files.hpp"

namespace torchtriage::sandbox {
namespace {

using Words = std::vector<std::string>;

void append(Words& line, const Words& words) { line.insert(line.end(), words.begin(), words.end()); }

/// The private folder that stands in for `replica`.
fs::path twin_of(const fs::path& replica, const Layout& layout, const fs::path& scratch) {
  return (layout.may_take_much(replica) ? scratch : memory_in(scratch)) / "replicas" / replica.relative_path();
}

/// Entries of a busy folder such as /tmp come and go, so one that has vanished is left out.
Words prepare_view(const fs::path& path, const Layout& layout, const fs::path& scratch) {
  std::error_code error;
  switch (layout.view_around(path).second) {
    case View::shared:
      return {"--bind", path, path};
    case View::overlay:
      return {"--bind-try", path, path};
    case View::replica:
      fs::create_directories(twin_of(path, layout, scratch));
      return {"--bind", twin_of(path, layout, scratch), path};
    case View::copy:
      fs::copy(path, twin_of(path.parent_path(), layout, scratch) / path.filename(), fs::copy_options::copy_symlinks,
               error);
      if (!error) return {};
      break;
    case View::read_only:
      break;
  }
  return {"--ro-bind-try", path, path};
}

}  // namespace

// Every option here is in bubblewrap 0.4.
Words prepare_bubblewrap(const Layout& layout, const fs::path& scratch, const fs::path& folder, bool network) {
  Words line{"bwrap", "--die-with-parent", "--unshare-pid", "--as-pid-1", "--unshare-ipc", "--cap-drop", "ALL"};
  if (!network) append(line, {"--unshare-net"});
  // Root keeps its access to other users' files. Neither capability lets it write to a read-only mount or remount one.
  if (geteuid() == 0) append(line, {"--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER"});

  append(line, prepare_view("/", layout, scratch));
  append(line, {"--proc", "/proc", "--dev", "/dev", "--tmpfs", kSharedMemory});
  for (const fs::path& device : accelerator_devices()) append(line, {"--dev-bind-try", device, device});
  for (const auto& [path, view] : layout.views) {
    if (path != "/") append(line, prepare_view(path, layout, scratch));
  }
  append(line, {"--chdir", folder, "--"});
  return line;
}

}  // namespace torchtriage::sandbox
