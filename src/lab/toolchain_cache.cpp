#include "lab/toolchain_cache.hpp"

#include <unistd.h>

#include "sandbox/process.hpp"
#include "support/text.hpp"

namespace torchtriage {

fs::path stored_toolchain_cache(const std::string& python) {
  Environment environment = current_environment();
  fs::path root = environment["XDG_CACHE_HOME"];
  if (root.empty() && !environment["HOME"].empty()) root = fs::path(environment["HOME"]) / ".cache";
  // A probe's result holds for one kind of processor, and home folders are shared between machines.
  const std::string processors = read_file("/proc/cpuinfo");
  std::string features;
  for (const std::string_view line : lines_of(processors)) {
    if (line.starts_with("flags") || line.starts_with("Features")) features = line;
  }
  return root.is_absolute() ? root / "torchtriage" / stable_hash(python + features) : fs::path();
}

void copy_toolchain_cache(const fs::path& from, const fs::path& to) {
  std::error_code error;
  for (fs::recursive_directory_iterator entry(from, error), end; !to.empty() && !error && entry != end;
       entry.increment(error)) {
    // Generated files lie in folders with names of two letters. Graphs and locks have longer ones.
    if (entry.depth() == 0 && entry->path().filename().string().size() != 2) entry.disable_recursion_pending();
    const fs::path copy = to / entry->path().lexically_relative(from);
    if (entry.depth() != 1 || !entry->is_regular_file() || fs::exists(copy, error)) continue;
    const fs::path partial = to / std::to_string(getpid());
    fs::create_directories(copy.parent_path(), error);
    if (!error) fs::copy_file(entry->path(), partial, fs::copy_options::overwrite_existing, error);
    if (!error) fs::rename(partial, copy, error);
  }
}

}  // namespace torchtriage
