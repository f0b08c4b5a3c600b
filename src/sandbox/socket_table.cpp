#include "sandbox/socket_table.hpp"

#include <algorithm>
#include <fstream>
#include <sstream>

#include <fmt/core.h>
#include <unistd.h>

#include "sandbox/process_tree.hpp"
#include "support/files.hpp"

namespace torchtriage::sandbox {
namespace {

/// Without the heading. The last column takes the rest of its line.
std::vector<std::vector<std::string>> read_table(const std::string& name, size_t columns) {
  std::ifstream table("/proc/self/net/" + name);
  std::vector<std::vector<std::string>> rows;
  std::string line;
  for (std::getline(table, line); std::getline(table, line);) {
    std::istringstream words(line);
    std::vector<std::string>& row = rows.emplace_back(columns);
    for (size_t column = 0; column + 1 < columns; ++column) words >> row[column];
    std::getline(words.ignore(), row.back());
  }
  return rows;
}

std::vector<std::string> internet_sockets_on(const std::string& protocol, std::uint16_t port, std::string_view state) {
  enum Column { kLocal = 1, kState = 3, kInode = 9, kCount = 11 };
  std::vector<std::string> inodes;
  const std::string suffix = fmt::format(":{:04X}", port);
  for (const std::string& name : {protocol, protocol + "6"}) {
    for (const auto& row : read_table(name, kCount)) {
      if (row[kLocal].ends_with(suffix) && (state.empty() || row[kState] == state)) inodes.push_back(row[kInode]);
    }
  }
  return inodes;
}

}  // namespace

std::vector<std::string> tcp_listeners_on(std::uint16_t port) { return internet_sockets_on("tcp", port, "0A"); }

std::vector<std::string> udp_sockets_on(std::uint16_t port) { return internet_sockets_on("udp", port, ""); }

std::vector<std::string> abstract_sockets_named(std::string name) {
  enum Column { kFlags = 3, kType = 4, kInode = 6, kName = 7, kCount = 8 };
  constexpr std::string_view kListening = "00010000";
  constexpr std::string_view kDatagram = "0002";
  std::ranges::replace(name, '\0', '@');
  std::vector<std::string> inodes;
  for (const auto& row : read_table("unix", kCount)) {
    if (row[kName] == name && (row[kFlags] == kListening || row[kType] == kDatagram)) inodes.push_back(row[kInode]);
  }
  return inodes;
}

std::set<std::string> sockets_of_descendants() {
  constexpr std::string_view kPrefix = "socket:[";
  std::set<std::string> inodes;
  for (const pid_t process : descendants_of(getpid())) {
    std::error_code error;
    for (fs::directory_iterator entry(fmt::format("/proc/{}/fd", process), error), end; entry != end;
         entry.increment(error)) {
      const std::string target = fs::read_symlink(entry->path(), error);
      if (target.starts_with(kPrefix)) inodes.insert(target.substr(kPrefix.size(), target.size() - kPrefix.size() - 1));
    }
  }
  return inodes;
}

}  // namespace torchtriage::sandbox
