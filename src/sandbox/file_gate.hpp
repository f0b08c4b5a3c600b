#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <vector>

#include "sandbox/call.hpp"
#include "sandbox/diversion.hpp"
#include "sandbox/gate_rules.hpp"
#include "sandbox/seccomp.hpp"

namespace torchtriage::sandbox {

/// Keeps a command from others' FIFOs and, where no mounts do so, from changing others' files.
class FileGate {
 public:
  explicit FileGate(GateRules rules);

  [[nodiscard]] std::vector<Trap> traps() const;

  /// Nothing for a call that is not about files.
  std::optional<Answer> answer(const Call& call);

 private:
  Answer answer_open(const Call& call, const FileCall& kind);
  Answer answer_change(const Call& call, const FileCall& kind);
  [[nodiscard]] Answer answer_look(const Call& call, const FileCall& kind) const;

  [[nodiscard]] bool judges_changes() const { return !rules_.contained || shadow_; }
  [[nodiscard]] bool is_own_fifo(const Entry& fifo) const;

  GateRules rules_;
  std::optional<Shadow> shadow_;
  std::set<std::filesystem::path> made_nodes_;
};

/// Whether the command may really change this entry, or create it if it does not exist. May claim it.
bool admit_change(const GateRules& rules, const Entry& entry);

}  // namespace torchtriage::sandbox
