#include "sandbox/layout.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>

#include <mntent.h>
#include <unistd.h>

#include "support/errors.hpp"
#include "support/files.hpp"

namespace torchtriage::sandbox {
namespace {

// Each entry of a replica costs a mount, and bubblewrap's time grows with the square of their number.
constexpr size_t kMostReplicaEntries = 400;
constexpr std::uintmax_t kLargestCopy = std::uintmax_t{64} * 1024;

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

std::set<fs::path> mount_points() {
  std::set<fs::path> points;
  if (FILE* table = setmntent("/proc/self/mounts", "re")) {
    while (const mntent* entry = getmntent(table)) points.insert(entry->mnt_dir);
    endmntent(table);
  }
  return points;
}

std::optional<std::vector<fs::directory_entry>> list_if_short(const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entries.size() == kMostReplicaEntries) return std::nullopt;
    entries.push_back(*entry);
  }
  if (error) return std::nullopt;
  return entries;
}

class Planner {
 public:
  explicit Planner(bool overlays) : overlays_(overlays) {}

  void share(const fs::path& folder) {
    std::error_code error;
    const fs::path real = fs::canonical(folder, error);
    if (error) throw UsageError("cannot use the folder " + folder.string() + ": " + error.message());
    layout_[real] = View::shared;
  }

  void dispose(const fs::path& folder, bool temporary) {
    std::error_code error;
    const fs::path real = fs::canonical(folder, error);
    if (error || !fs::is_directory(real, error) || real == "/dev/shm") return;
    if (overlays_) {
      cover(real);
    } else if (temporary) {
      replicate(real);
    } else {
      layout_.emplace(real, View::read_only);
    }
  }

  [[nodiscard]] const Layout& layout() const { return layout_; }

 private:
  /// An overlay would hide the mounts below a folder, and the kernel refuses that to an ordinary user.
  void cover(const fs::path& folder) {
    if (folder == "/proc" || folder == "/sys" || folder == "/dev") {
      if (folder == "/sys") layout_.emplace(folder, View::read_only);
      return;
    }
    const auto next = mount_points_.upper_bound(folder);
    if (next != mount_points_.end() && is_within(*next, folder)) {
      replicate(folder);
    } else {
      layout_.emplace(folder, View::overlay);
    }
  }

  void replicate(const fs::path& folder) {
    const auto entries = list_if_short(folder);
    if (!layout_.emplace(folder, entries ? View::replica : View::read_only).second || !entries) return;
    for (const fs::directory_entry& entry : *entries) {
      std::error_code error;
      if (entry.is_symlink(error)) {
        layout_.emplace(entry.path(), View::link);
      } else if (overlays_ && entry.is_directory(error)) {
        cover(entry.path());
      } else if (entry.is_directory(error) || entry.is_regular_file(error)) {
        const bool copied = overlays_ && entry.file_size(error) <= kLargestCopy;
        layout_.emplace(entry.path(), copied ? View::copy : View::read_only);
      }
    }
  }

  bool overlays_;
  std::set<fs::path> mount_points_ = mount_points();
  Layout layout_;
};

}  // namespace

Layout plan_layout(const Isolation& isolation, const Environment& environment, bool overlays) {
  Planner planner(overlays);
  for (const fs::path& folder : isolation.shared) planner.share(folder);
  if (const auto named = environment.find("TMPDIR"); named != environment.end()) planner.dispose(named->second, true);
  planner.dispose("/tmp", true);
  for (const fs::path& folder : isolation.disposable) planner.dispose(folder, false);
  return planner.layout();
}

std::vector<fs::path> accelerator_devices() {
  constexpr std::array<std::string_view, 7> kPrefixes{"nvidia", "dri", "kfd", "dxg", "accel", "infiniband", "gdrdrv"};
  std::vector<fs::path> devices;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator("/dev", error)) {
    const std::string name = entry.path().filename();
    if (std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); })) {
      devices.push_back(entry.path());
    }
  }
  return devices;
}

}  // namespace torchtriage::sandbox
