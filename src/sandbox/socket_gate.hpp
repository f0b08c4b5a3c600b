#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "sandbox/call.hpp"
#include "sandbox/gate_rules.hpp"
#include "sandbox/seccomp.hpp"

namespace torchtriage::sandbox {

/// Lets a command reach only the sockets of its own processes, which are the descendants of this one.
class SocketGate {
 public:
  explicit SocketGate(GateRules rules) : rules_(std::move(rules)) {}

  [[nodiscard]] std::vector<Trap> traps() const;

  Answer answer(const Call& call);

 private:
  [[nodiscard]] bool guards_network() const { return !rules_.own_network && !rules_.network_allowed; }

  // These give the error for the call, or 0.
  int check_bind(const Call& call);
  int check_messages(const Call& call, size_t count);
  int check_destination(const Call& call, std::uint64_t address, std::uint64_t size);
  int check_unix(const Call& call, const std::string& name);

  /// Whether there are such sockets, and the command holds them all.
  bool owns(const std::vector<std::string>& inodes);

  GateRules rules_;
  std::set<std::string> own_inodes_;
};

}  // namespace torchtriage::sandbox
