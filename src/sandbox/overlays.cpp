#include "sandbox/overlays.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "sandbox/descriptor.hpp"
#include "sandbox/machine.hpp"
#include "support/files.hpp"

namespace torchtriage::sandbox {
namespace {

/// A name that still leads to the real folder once an overlay covers it, and needs no escaping in mount options.
fs::path name_of(const Descriptor& folder) { return fmt::format("/proc/self/fd/{}", folder.get()); }

/// Makes `relative` and the folders above it in the upper layer, with the modes that they have in the lower one.
void mirror_folders(const fs::path& lower, const fs::path& upper, const fs::path& relative) {
  fs::path step;
  for (const fs::path& part : "." / relative) {
    step /= part;
    std::error_code error;
    fs::create_directory(upper / step, error);
    const fs::perms mode = fs::status(lower / step, error).permissions();
    if (!error) fs::permissions(upper / step, mode | fs::perms::owner_all, error);
  }
}

std::vector<fs::path> held_by(const fs::path& overlay, const std::set<fs::path>& paths, const Layout& layout) {
  std::vector<fs::path> held;
  for (auto path = paths.lower_bound(overlay); path != paths.end() && is_within(*path, overlay); ++path) {
    if (layout.view_around(*path).first == overlay) held.push_back(path->lexically_relative(overlay));
  }
  return held;
}

bool mount_overlay(const Layout& layout, const fs::path& target, const fs::path& lower, const std::string& layers,
                   std::string_view more_options) {
  const fs::path upper = layers + "-upper";
  std::error_code error;
  if (!fs::create_directory(upper, error) || !fs::create_directory(layers + "-work", error)) return false;
  mirror_folders(lower, upper, {});
  // An ordinary user's overlay cannot copy other users' folders to the upper layer, which a write below them needs.
  for (const fs::path& folder : held_by(target, layout.likely_written, layout)) mirror_folders(lower, upper, folder);
  for (const fs::path& path : held_by(target, layout.hidden, layout)) {
    mirror_folders(lower, upper, path.parent_path());
    // To overlayfs, device 0 means that the lower layer's entry was deleted.
    if (mknod((upper / path).c_str(), S_IFCHR, 0) != 0) return false;
  }
  // An ordinary user may not set the trusted.* attributes that overlayfs uses by default.
  const std::string options = fmt::format("lowerdir={0},upperdir={1}-upper,workdir={1}-work,userxattr{2}",
                                          lower.string(), layers, more_options);
  return mount("overlay", target.c_str(), "overlay", 0, options.c_str()) == 0;
}

}  // namespace

void mount_overlays(Layout& layout, const fs::path& scratch, std::optional<std::uint64_t> capacity) {
  const fs::path memory = memory_in(scratch);
  const std::string size = capacity ? fmt::format("size={}", *capacity) : "";
  fs::create_directory(memory);
  checked(mount("tmpfs", memory.c_str(), "tmpfs", 0, size.c_str()), "mount a tmpfs");
  // Opened first, since a folder inside an overlay can no longer be reached by name.
  std::map<fs::path, Descriptor> originals;
  for (const auto& [path, view] : layout.views) {
    if (view == View::overlay || view == View::shared) originals[path] = Descriptor(open(path.c_str(), O_PATH));
  }
  const Descriptor disk(is_on_local_disk(scratch) ? open(scratch.c_str(), O_PATH) : -1);
  const Descriptor in_memory(checked(open(memory.c_str(), O_PATH), "open a tmpfs"));
  for (const auto& [path, original] : originals) {
    const fs::path source = name_of(original);
    if (layout.views[path] == View::shared) {
      checked(mount(source.c_str(), path.c_str(), nullptr, MS_BIND | MS_REC, nullptr), "share " + path.string());
      continue;
    }
    const std::string layers = std::to_string(original.get());
    // Without "volatile", the end of an overlay would wait until the whole disk is flushed.
    const bool on_disk = disk && layout.may_take_much(path);
    if (on_disk && mount_overlay(layout, path, source, name_of(disk) / layers, ",volatile")) continue;
    if (mount_overlay(layout, path, source, name_of(in_memory) / layers, "")) continue;
    if (!held_by(path, layout.hidden, layout).empty()) checked(-1, "hide files in " + path.string());
    layout.views[path] = View::read_only;
    if (path == kSharedMemory) layout.views.erase(path);
  }
}

}  // namespace torchtriage::sandbox
