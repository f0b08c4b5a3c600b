#include "sandbox/layout.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <string_view>

#include <mntent.h>
#include <unistd.h>

#include "sandbox/machine.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace torchtriage::sandbox {
namespace {

// Each entry of a replica can cost a mount, and bubblewrap's time grows with the square of their number.
constexpr size_t kMostReplicaEntries = 400;
constexpr std::uintmax_t kLargestCopy = std::uintmax_t{64} * 1024;

// Containers and services put many mounts in these, and jobs do not keep their files there.
constexpr std::array<std::string_view, 9> kSystemFolders{"/boot", "/etc", "/lib",     "/nix",     "/run",
                                                         "/snap", "/usr", "/var/lib", "/var/snap"};

/// The type of file system at each mount point.
std::map<fs::path, std::string> read_mounts() {
  std::map<fs::path, std::string> mounts;
  if (FILE* table = setmntent("/proc/self/mounts", "re")) {
    while (const mntent* entry = getmntent(table)) mounts[entry->mnt_dir] = entry->mnt_type;
    endmntent(table);
  }
  return mounts;
}

std::optional<std::vector<fs::directory_entry>> list_at_most(const fs::path& folder, size_t most) {
  std::vector<fs::directory_entry> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entries.size() == most) return std::nullopt;
    entries.push_back(*entry);
  }
  if (error) return std::nullopt;
  return entries;
}

/// Empty if there is no such folder.
fs::path real_folder(const fs::path& folder) {
  std::error_code error;
  return fs::is_directory(folder, error) ? fs::canonical(folder, error) : fs::path();
}

/// With the links above it resolved, but not one that it is itself. Empty if there is no such entry.
fs::path real_entry(const fs::path& path) {
  std::error_code error;
  const fs::path named = path.has_filename() ? path : path.parent_path();
  if (!fs::exists(fs::symlink_status(named, error))) return {};
  if (!fs::is_symlink(named, error)) return fs::canonical(named, error);
  return fs::canonical(fs::absolute(named).parent_path(), error) / named.filename();
}

class Planner {
 public:
  explicit Planner(LayoutMeans means) : means_(means) {}

  void share(const fs::path& path) {
    std::error_code error;
    const fs::path real = fs::canonical(path, error);
    if (error) throw UsageError("cannot use the folder " + path.string() + ": " + error.message());
    layout_.views[real] = View::shared;
  }

  void cover_machine() {
    cover("/");
    // An empty one is left to a plain tmpfs, which is what GPU libraries expect there.
    std::error_code error;
    const fs::path memory = real_folder(kSharedMemory);
    if (memory == kSharedMemory && !has_mounts_below(memory) && !fs::is_empty(memory, error)) cover(memory);
  }

  void dispose(const fs::path& folder, bool temporary) {
    const fs::path real = real_folder(folder);
    if (real.empty() || real == kSharedMemory) return;
    if (!means_.overlays) {
      if (!layout_.views.contains(real) && !(temporary && replicate(real, kMostReplicaEntries))) {
        layout_.views[real] = View::read_only;
      }
      return;
    }
    layout_.likely_written.insert(real);
    const auto [around, view] = layout_.view_around(real);
    if (view == View::overlay || (around == real && view != View::read_only)) return;
    layout_.views.erase(real);
    cover(real);
  }

  /// `word` is an argument or a variable's value, which may name a folder, or a file in one that is no program.
  void take_hint(std::string_view word) {
    if (word.starts_with('-')) word.remove_prefix(word.find('=') + 1);
    // A list such as PATH names places to read from.
    if (!word.starts_with('/') || word.find(":/") != std::string_view::npos) return;
    std::error_code error;
    fs::path folder = word;
    if (fs::is_regular_file(folder, error) && access(folder.c_str(), X_OK) == 0) return;
    while (folder.has_relative_path() && !fs::is_directory(folder, error)) folder = folder.parent_path();
    if (folder != "/" && access(folder.c_str(), W_OK) == 0) layout_.likely_written.insert(real_folder(folder));
  }

  void hide(const fs::path& real) {
    const auto refuse = [&](const std::string& why) {
      throw std::runtime_error("cannot hide " + real.string() + " from a command: " + why);
    };
    if (!means_.overlays) refuse("overlayfs does not work here");
    if (layout_.view_around(real).second == View::shared) refuse("it is in a folder that the command shares");
    for (auto entry = layout_.views.lower_bound(real); entry != layout_.views.end() && is_within(entry->first, real);) {
      if (entry->second == View::shared) refuse("it holds a folder that the command shares");
      entry = layout_.views.erase(entry);
    }
    std::erase_if(layout_.likely_written, [&](const fs::path& folder) { return is_within(folder, real); });
    const auto [around, view] = layout_.view_around(real);
    if (view == View::overlay) {
      layout_.hidden.insert(real);
    } else if (view != View::replica || around != real.parent_path()) {
      refuse("its folder cannot be covered by an overlay");
    }
  }

  [[nodiscard]] const Layout& layout() const { return layout_; }

 private:
  [[nodiscard]] bool has_mounts_below(const fs::path& folder) const {
    const auto next = mounts_.upper_bound(folder);
    return next != mounts_.end() && is_within(next->first, folder);
  }

  /// Whether making the folder writable would cost more time than it is worth.
  [[nodiscard]] bool is_left_alone(const fs::path& folder) const {
    if (!means_.guarded) return false;
    const int refusal = access(folder.c_str(), W_OK) == 0 ? 0 : errno;
    if (std::ranges::count(kSystemFolders, folder.native()) > 0) return refusal != 0 || has_mounts_below(folder);
    return !has_mounts_below(folder) && (refusal == EROFS || access(folder.c_str(), X_OK) != 0);
  }

  /// Makes a folder and all below it disposable. Shallow folders come first, in case the allowance runs out.
  void cover(const fs::path& top) {
    const size_t most = layout_.views.size() + kMostReplicaEntries;
    for (pending_ = {top}; !pending_.empty(); pending_.pop_front()) {
      const fs::path folder = pending_.front();
      if (layout_.views.contains(folder) || folder == "/proc" || folder == "/dev") continue;
      if (folder == "/sys" || (folder != top && is_left_alone(folder))) {
        layout_.views[folder] = View::read_only;
        continue;
      }
      // An automounter's folder gets its entries only as they are asked for.
      const bool automatic = mounts_.contains(folder) && mounts_.at(folder) == "autofs";
      const size_t allowance = most - std::min(most, layout_.views.size() + pending_.size() - 1);
      // An overlay would hide the mounts below a folder, and the kernel refuses that to an ordinary user.
      if (!automatic && !has_mounts_below(folder)) {
        layout_.views[folder] = View::overlay;
      } else if (automatic || !replicate(folder, allowance)) {
        layout_.views[folder] = View::read_only;
        queue_mounts_below(folder, allowance);
      }
    }
  }

  void queue_mounts_below(const fs::path& folder, size_t allowance) {
    fs::path last;
    for (auto mount = mounts_.upper_bound(folder); mount != mounts_.end() && allowance > 0; ++mount) {
      std::error_code error;
      if (!is_within(mount->first, folder)) return;
      if ((!last.empty() && is_within(mount->first, last)) || !fs::is_directory(mount->first, error)) continue;
      pending_.push_back(last = mount->first);
      --allowance;
    }
  }

  /// Sockets and FIFOs are left out. False if the folder cannot be rebuilt from `most` entries.
  bool replicate(const fs::path& folder, size_t most) {
    const auto entries = list_at_most(folder, most);
    if (!entries) return false;
    layout_.views[folder] = means_.replicas ? View::replica : View::read_only;
    for (const fs::directory_entry& entry : *entries) {
      std::error_code error;
      if (entry.is_symlink(error)) {
        layout_.views.emplace(entry.path(), View::copy);
      } else if (means_.overlays && entry.is_directory(error)) {
        pending_.push_back(entry.path());
      } else if (entry.is_directory(error) || entry.is_regular_file(error)) {
        const bool copied = means_.overlays && entry.file_size(error) <= kLargestCopy;
        layout_.views.emplace(entry.path(), copied ? View::copy : View::read_only);
      }
    }
    return true;
  }

  LayoutMeans means_;
  std::map<fs::path, std::string> mounts_ = read_mounts();
  std::deque<fs::path> pending_;
  Layout layout_;
};

/// The hidden paths that exist, less those that lie in another.
std::vector<fs::path> outermost_hidden(const Command& command) {
  std::set<fs::path> all;
  for (const fs::path& path : command.isolation->hidden) all.insert(real_entry(command.folder / path));
  std::vector<fs::path> outermost;
  for (const fs::path& path : all) {
    if (!path.empty() && (outermost.empty() || !is_within(path, outermost.back()))) outermost.push_back(path);
  }
  return outermost;
}

}  // namespace

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

std::pair<fs::path, View> Layout::view_around(fs::path path) const {
  while (!views.contains(path) && path.has_relative_path()) path = path.parent_path();
  return {path, views.contains(path) ? views.at(path) : View::read_only};
}

bool Layout::may_take_much(const fs::path& folder) const {
  if (is_within(folder, kSharedMemory)) return false;
  if (views.at(folder) == View::replica) return likely_written.contains(folder);
  if (const auto next = likely_written.lower_bound(folder); next != likely_written.end() && is_within(*next, folder)) {
    return true;
  }
  // The first run has been here, so a folder that is still empty is not one that the job fills.
  std::error_code error;
  return std::ranges::count(kSystemFolders, folder.native()) == 0 && !fs::is_empty(folder, error);
}

Layout plan_layout(const Command& command, const fs::path& scratch, LayoutMeans means) {
  const Isolation& isolation = command.isolation.value();
  Planner planner(means);
  planner.share(scratch);
  for (const fs::path& folder : isolation.shared) planner.share(folder);
  if (means.overlays) planner.cover_machine();
  if (command.environment.contains("TMPDIR")) planner.dispose(command.environment.at("TMPDIR"), true);
  planner.dispose("/tmp", true);
  for (const fs::path& folder : isolation.disposable) planner.dispose(folder, false);
  if (means.overlays) {
    for (const fs::path& socket : lookup_and_driver_sockets()) planner.share(socket);
    planner.take_hint("/var/tmp");
    for (const std::string& word : command.argv) planner.take_hint(word);
    for (const auto& [name, value] : command.environment) planner.take_hint(value);
  }
  const std::vector<fs::path> hidden = outermost_hidden(command);
  for (const fs::path& path : hidden) planner.dispose(path.parent_path(), false);
  for (const fs::path& path : hidden) planner.hide(path);
  return planner.layout();
}

}  // namespace torchtriage::sandbox
