#pragma once

#include <filesystem>
#include <set>
#include <vector>

#include "sandbox/call.hpp"
#include "sandbox/gate_rules.hpp"
#include "sandbox/seccomp.hpp"

namespace torchtriage::sandbox {

/// Keeps a command from others' FIFOs and, where no mounts do so, from changing others' files.
class FileGate {
 public:
  explicit FileGate(GateRules rules) : rules_(std::move(rules)) {}

  [[nodiscard]] std::vector<Trap> traps() const;

  /// Lets a call that is not about files go ahead.
  Answer answer(const Call& call);

 private:
  Answer answer_open(const Call& call, int folder, std::uint64_t name, int flags);
  [[nodiscard]] bool is_own_fifo(const Entry& fifo) const;

  GateRules rules_;
  std::set<std::filesystem::path> made_nodes_;
};

/// Whether an uncontained command may change this entry, or create it if it does not exist. May claim it.
bool admit_change(const GateRules& rules, const Entry& entry);

}  // namespace torchtriage::sandbox
