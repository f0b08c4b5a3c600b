#include "sandbox/process_tree.hpp"

#include <array>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include <fcntl.h>

#include "sandbox/descriptor.hpp"

namespace torchtriage::sandbox {
namespace {

/// The start of /proc/PID/NAME, or nothing: a process may vanish at any time.
std::string read_entry(pid_t process, const char* name) {
  const Descriptor file(open(("/proc/" + std::to_string(process) + "/" + name).c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 512> buffer{};
  const ssize_t count = file ? read(file.get(), buffer.data(), buffer.size()) : 0;
  return {buffer.data(), count > 0 ? static_cast<size_t>(count) : 0};
}

std::uint64_t number_at(const std::string& text, size_t position) {
  return position < text.size() ? std::strtoull(&text[position], nullptr, 10) : 0;
}

/// Children by parent. Not every kernel has /proc/PID/task/TID/children, so this asks each process for its parent.
std::map<pid_t, std::vector<pid_t>> read_families() {
  std::map<pid_t, std::vector<pid_t>> families;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; entry != end; entry.increment(error)) {
    const auto process = static_cast<pid_t>(number_at(entry->path().filename(), 0));
    if (process == 0) continue;
    // "PID (NAME) STATE PARENT ...", where NAME may itself hold parentheses.
    const std::string stat = read_entry(process, "stat");
    const size_t name_end = stat.rfind(')');
    if (name_end == std::string::npos) continue;
    families[static_cast<pid_t>(number_at(stat, name_end + std::string_view(") S ").size()))].push_back(process);
  }
  return families;
}

}  // namespace

std::vector<pid_t> children_of(pid_t parent) { return read_families()[parent]; }

std::vector<pid_t> descendants_of(pid_t root) {
  auto families = read_families();
  std::vector<pid_t> found = std::exchange(families[root], {});
  for (size_t next = 0; next < found.size(); ++next) {
    const std::vector<pid_t> children = std::exchange(families[found[next]], {});
    found.insert(found.end(), children.begin(), children.end());
  }
  return found;
}

bool handles(pid_t process, int signal) {
  // proc(5) calls this field sigcatch, and the name is the second.
  constexpr int kField = 34;
  const std::string stat = read_entry(process, "stat");
  size_t at = stat.rfind(')');
  if (at == std::string::npos || stat.compare(at, 3, ") Z") == 0) return false;
  for (int field = 2; field < kField && at != std::string::npos; ++field) at = stat.find(' ', at + 1);
  return (number_at(stat, at) >> (signal - 1) & 1U) != 0;
}

std::uint64_t resident_bytes(pid_t process) {
  const std::string pages = read_entry(process, "statm");
  return number_at(pages, pages.find(' ')) * static_cast<std::uint64_t>(getpagesize());
}

std::uint64_t proportional_bytes(pid_t process) {
  constexpr std::string_view kLabel = "\nPss:";
  const std::string totals = read_entry(process, "smaps_rollup");
  const size_t label = totals.find(kLabel);
  return label == std::string::npos ? resident_bytes(process) : number_at(totals, label + kLabel.size()) * 1024;
}

}  // namespace torchtriage::sandbox
