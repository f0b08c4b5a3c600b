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
constexpr const char* kGetLandlock = "use Linux 5.13 or later, with Landlock enabled";

/// Runs a small command with these mechanisms. Gives the reason if they do not work.
std::optional<std::string> failure_of(const Mechanisms& mechanisms) {
  try {
    const TemporaryFolder folder;
    sandbox::Child child({.argv = {"/bin/sh", "-c", mechanisms.overlays ? ": > written" : ":"},
                          .folder = folder.path(),
                          .isolation = Isolation{.disposable = {folder.path()}}},
                         mechanisms);
    for (pollfd news{child.control(), POLLIN, 0}; !child.gone();) poll(&news, 1, -1);
    if (child.end().value().value == 0 && fs::is_empty(folder.path())) return std::nullopt;
    return mechanisms.overlays ? "overlayfs cannot be mounted" : "a shell does not run in the sandbox";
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

/// The experiments for a machine on which the full sandbox does not work.
Survey survey_remains(const fs::path& bubblewrap) {
  const bool landlock = sandbox::landlock_available();
  const auto no_bubblewrap = bubblewrap.empty() ? "bwrap is not on PATH" : failure_of({.bubblewrap = bubblewrap});
  const auto no_namespaces = failure_of({.namespaces = true});
  const auto no_overlays = no_namespaces ? no_namespaces
                           : no_bubblewrap
                               ? failure_of({.namespaces = true, .overlays = true, .landlock = landlock})
                               : failure_of({.bubblewrap = bubblewrap, .namespaces = true, .overlays = true});

  Survey survey{.mechanisms = {.bubblewrap = bubblewrap}};
  if (no_bubblewrap) survey.mechanisms = {.namespaces = !no_namespaces, .overlays = !no_overlays, .landlock = landlock};
  Protection& found = survey.protection;
  found.files = !no_bubblewrap || landlock;
  found.disposable_writes = survey.mechanisms.overlays;
  found.hides = survey.mechanisms.overlays;
  found.network = !no_bubblewrap || !no_namespaces;

  if (!found.files) {
    add(found.missing, std::string("reruns can change your files") +
                           (found.disposable_writes ? " outside the project, home and temporary folders" : "") + " (" +
                           *no_bubblewrap + ", and the kernel offers no Landlock)");
    add(found.fix, bubblewrap.empty() ? kInstallBubblewrap : kAllowNamespaces);
    if (no_namespaces) add(found.fix, kGetLandlock);
  }
  if (found.files && !found.disposable_writes) {
    add(found.missing, "a rerun fails if it writes to the project or home folder (" +
                           no_overlays.value_or("overlayfs does not work with bubblewrap") + ")");
    add(found.fix, no_namespaces ? kAllowNamespaces : kGetOverlays);
  }
  if (!found.network) {
    add(found.missing, "reruns can reach the network (" + *no_namespaces + ")");
    add(found.fix, kAllowNamespaces);
  }
  return survey;
}

Survey take_survey() {
  const fs::path bubblewrap = find_program("bwrap", current_environment(), "/").value_or("");
  const Mechanisms full{.bubblewrap = bubblewrap, .namespaces = true, .overlays = true};
  if (bubblewrap.empty() || failure_of(full)) return survey_remains(bubblewrap);
  return {full, {.files = true, .disposable_writes = true, .network = true, .hides = true}};
}

const Survey& survey() {
  static const Survey result = take_survey();
  return result;
}

}  // namespace

const Mechanisms& sandbox::available_mechanisms() { return survey().mechanisms; }

const Protection& available_protection() { return survey().protection; }

}  // namespace torchtriage
