#include "sandbox/protection.hpp"

#include <poll.h>

#include "sandbox/child.hpp"
#include "sandbox/confinement.hpp"
#include "sandbox/landlock.hpp"
#include "support/files.hpp"

namespace torchtriage {
namespace {

using sandbox::Mechanisms;

constexpr const char* kInstallBubblewrap = "install bubblewrap (`sudo apt-get install bubblewrap`)";
constexpr const char* kAllowNamespaces =
    "allow user namespaces (Docker: `--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
    "--security-opt systempaths=unconfined`; Ubuntu: `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`; "
    "elsewhere: `sudo sysctl user.max_user_namespaces=15000`)";
constexpr const char* kGetOverlays = "use Linux 5.11 or later, with the overlay module loaded";
constexpr const char* kGetGate =
    "use Linux 5.9 or later, outside gVisor and containers that intercept system calls themselves";

/// Runs a small command with these mechanisms. Gives the reason if they do not work.
std::optional<std::string> failure_of(const Mechanisms& mechanisms) {
  try {
    const TemporaryFolder folder;
    sandbox::Child child({.argv = {"/bin/sh", "-c", mechanisms.overlays || mechanisms.gate ? ": > written" : ":"},
                          .folder = folder.path(),
                          .isolation = Isolation{.disposable = {folder.path()}}},
                         mechanisms);
    for (pollfd news{child.control(), POLLIN, 0}; !child.gone();) poll(&news, 1, -1);
    if (child.end().value().value == 0 && fs::is_empty(folder.path())) return std::nullopt;
    if (mechanisms.overlays) return "overlayfs cannot be mounted";
    return mechanisms.gate ? "system calls cannot be inspected" : "a shell does not run in the sandbox";
  } catch (const std::exception& error) {
    const std::string_view message = error.what();
    return std::string(message.substr(message.starts_with(sandbox::kStartFailure) ? sandbox::kStartFailure.size() : 0));
  }
}

void add(std::string& list, const std::string& item) {
  if (list.find(item) == std::string::npos) list += (list.empty() ? "" : "; ") + item;
}

struct Survey {
  Mechanisms mechanisms;
  Protection protection;
};

/// Why each mechanism is not used, for those that are not.
struct Obstacles {
  std::optional<std::string> gate;
  std::optional<std::string> bubblewrap;
  std::optional<std::string> namespaces;
  std::optional<std::string> overlays;
};

Protection protection_by(const Mechanisms& mechanisms) {
  const bool bubblewrap = !mechanisms.bubblewrap.empty();
  Protection found;
  found.files = bubblewrap || mechanisms.landlock || mechanisms.gate;
  found.disposable_writes = found.hides = mechanisms.overlays;
  found.network = mechanisms.gate || (bubblewrap && mechanisms.overlays);
  found.own_ports = bubblewrap || mechanisms.namespaces;
  return found;
}

void explain(Protection& found, const Obstacles& obstacles, bool has_bubblewrap) {
  const char* const get_mounts = !has_bubblewrap && found.disposable_writes ? kInstallBubblewrap
                                 : obstacles.namespaces                     ? kAllowNamespaces
                                                                            : kGetOverlays;
  if (!found.files) {
    add(found.missing, "reruns can change your files (" + *obstacles.bubblewrap + ", the kernel offers no Landlock, " +
                           "and " + *obstacles.gate + ")");
    add(found.fix, has_bubblewrap ? kAllowNamespaces : kInstallBubblewrap);
  }
  if (found.files && !found.disposable_writes) {
    add(found.missing,
        std::string(obstacles.gate ? "a rerun fails if it writes outside the temporary folder"
                                   : "a rerun sees what the first run wrote, and cannot enter a folder that it makes") +
            " (" + *obstacles.overlays + ")");
    add(found.fix, get_mounts);
  }
  if (!found.network) {
    add(found.missing, std::string("reruns can reach ") + (found.own_ports ? "local services" : "the network") + " (" +
                           *obstacles.gate + ")");
    add(found.fix, get_mounts);
    add(found.fix, kGetGate);
  }
}

/// The experiments for a machine on which the full sandbox does not work. Each adds one mechanism to those that did.
Survey survey_remains(const fs::path& bubblewrap) {
  Mechanisms kept;
  const auto try_with = [&](auto member, const auto& value) {
    Mechanisms more = kept;
    more.*member = value;
    auto failure = failure_of(more);
    if (!failure) kept = more;
    return failure;
  };
  Obstacles obstacles;
  obstacles.bubblewrap = bubblewrap.empty() ? "bwrap is not on PATH" : try_with(&Mechanisms::bubblewrap, bubblewrap);
  kept.landlock = obstacles.bubblewrap && sandbox::landlock_available();
  obstacles.gate = try_with(&Mechanisms::gate, true);
  obstacles.namespaces = try_with(&Mechanisms::namespaces, true);
  obstacles.overlays = obstacles.namespaces ? obstacles.namespaces : try_with(&Mechanisms::overlays, true);
  // Beside bubblewrap, our own namespaces are only for the overlays.
  if (obstacles.overlays && !obstacles.bubblewrap) kept.namespaces = false;

  Survey survey{kept, protection_by(kept)};
  explain(survey.protection, obstacles, !bubblewrap.empty());
  return survey;
}

Survey take_survey() {
  const fs::path bubblewrap = find_program("bwrap", current_environment(), "/").value_or("");
  const Mechanisms full{.bubblewrap = bubblewrap, .namespaces = true, .overlays = true, .gate = true};
  if (bubblewrap.empty() || failure_of(full)) return survey_remains(bubblewrap);
  return {full, protection_by(full)};
}

const Survey& survey() {
  static const Survey result = take_survey();
  return result;
}

}  // namespace

const Mechanisms& sandbox::available_mechanisms() { return survey().mechanisms; }

const Protection& available_protection() { return survey().protection; }

}  // namespace torchtriage
