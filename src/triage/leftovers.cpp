#include "triage/leftovers.hpp"

#include <algorithm>
#include <fstream>

#include <fcntl.h>
#include <re2/re2.h>
#include <sys/stat.h>

namespace torchtriage {
namespace {

/// A program computes the same with or without these.
bool is_cache(const fs::path& path, const Interpreter& interpreter) {
  static const RE2 kKnown(
      R"(^/(proc|sys)/|/(__pycache__|torchinductor_[^/]*|\.triton|\.nv|\.cache/torch/kernels|torchtriage-[^/]{6}/(shared|agent))(/|$)|\.pyc$)",
      RE2::Latin1);
  if (RE2::PartialMatch(path.string(), kKnown)) return true;
  std::error_code error;
  for (const auto& [name, value] : interpreter.environment) {
    const bool names_a_cache = name.ends_with("_CACHE_DIR") && !value.empty();
    if (names_a_cache && (path / "").string().starts_with((fs::weakly_canonical(value, error) / "").string()))
      return true;
  }
  // By this file pytest and other tools mark their caches.
  for (fs::path folder = path; folder.has_relative_path(); folder = folder.parent_path()) {
    if (fs::exists(folder / "CACHEDIR.TAG", error)) return true;
  }
  return false;
}

/// A file that was changed in that time, or a folder that was made in it. Not every file system records the latter.
bool dates_from(const fs::path& path, Window window) {
  constexpr double kNanosecond = 1e-9;
  struct statx status {};
  if (statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_TYPE | STATX_MTIME | STATX_BTIME, &status) != 0)
    return false;
  const bool is_folder = S_ISDIR(status.stx_mode);
  if (is_folder ? (status.stx_mask & STATX_BTIME) == 0 : !S_ISREG(status.stx_mode) && !S_ISLNK(status.stx_mode))
    return false;
  const statx_timestamp stamp = is_folder ? status.stx_btime : status.stx_mtime;
  const double time = static_cast<double>(stamp.tv_sec) + stamp.tv_nsec * kNanosecond;
  return window.first <= time && time <= window.last;
}

}  // namespace

std::vector<fs::path> leftovers_read(const fs::path& capture, const Interpreter& interpreter) {
  std::vector<fs::path> files;
  std::ifstream listing(capture / "reads");
  for (std::string name; std::getline(listing, name, '\0') && !listing.eof();) {
    if (!is_cache(name, interpreter)) files.emplace_back(name);
  }
  return files;
}

std::vector<fs::path> left_with(const fs::path& file, Window window, const Interpreter& interpreter) {
  fs::path outermost = file;
  while (outermost.parent_path().has_relative_path() && dates_from(outermost.parent_path(), window))
    outermost = outermost.parent_path();
  std::vector<fs::path> paths{outermost};
  std::error_code error;
  for (fs::directory_iterator entry(outermost.parent_path(), error), end; !error && entry != end;
       entry.increment(error)) {
    // Our own scratch and output folders can date from the same time.
    const fs::path& path = entry->path();
    const bool is_ours = path.filename().string().starts_with("torchtriage-");
    if (path != outermost && !is_ours && dates_from(path, window) && !is_cache(path, interpreter))
      paths.push_back(path);
  }
  return paths;
}

}  // namespace torchtriage
