#include "sandbox/confinement.hpp"

#include <algorithm>

#include <sys/resource.h>

#include "sandbox/bubblewrap.hpp"
#include "sandbox/claims.hpp"
#include "sandbox/descriptor.hpp"
#include "sandbox/init.hpp"
#include "sandbox/landlock.hpp"
#include "sandbox/machine.hpp"
#include "sandbox/namespaces.hpp"
#include "sandbox/overlays.hpp"

namespace torchtriage::sandbox {
namespace {

void forbid_core_dumps() {
  // A handler such as systemd-coredump is run even at a limit of 0. The kernel takes 1 to mean "not that either".
  const rlimit one_byte{1, 1};
  setrlimit(RLIMIT_CORE, &one_byte);
}

/// The interface that the user chose for these libraries is not in a network namespace.
void name_loopback(Environment& environment) {
  for (const char* name : {"GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "TP_SOCKET_IFNAME"}) {
    if (environment.contains(name)) environment[name] = "lo";
  }
}

/// torchrun would tell its ranks to meet at the machine's own name, which leads out of the sandbox.
void meet_on_loopback(Environment& environment) {
  environment["PET_LOCAL_ADDR"] = "127.0.0.1";
  if (environment.contains("MASTER_ADDR")) environment["MASTER_ADDR"] = "127.0.0.1";
}

}  // namespace

Confinement::Confinement(const Command& command, Mechanisms mechanisms)
    : mechanisms_(std::move(mechanisms)),
      scratch_(std::make_shared<TemporaryFolder>(roomy_temporary_folder())),
      layout_(
          plan_layout(command, scratch(),
                      {.overlays = mechanisms_.overlays, .replicas = has_bubblewrap(), .guarded = mechanisms_.gate})),
      network_(command.isolation.value().network),
      memory_(command.limits.memory),
      reads_(command.isolation.value().reads) {}

void Confinement::enter(Invocation& invocation, const fs::path& folder, int control) {
  forbid_core_dumps();
  if (mechanisms_.namespaces) enter_mount_namespace();
  if (mechanisms_.overlays) mount_overlays(layout_, scratch(), memory_);
  redirect_temporary_files(invocation.environment);
  if (!network_ && (has_bubblewrap() || mechanisms_.namespaces)) name_loopback(invocation.environment);
  if (!network_) meet_on_loopback(invocation.environment);
  // Watching every read would slow down trials, which run in a shared folder and have overlays around them.
  const bool is_trial = mechanisms_.overlays && layout_.view_around(folder).second == View::shared;
  GateRules rules{.contained = has_bubblewrap(),
                  .watches_reads = !is_trial,
                  .own_network = !network_ && (has_bubblewrap() || mechanisms_.namespaces),
                  .network_allowed = network_,
                  .shadow = mechanisms_.overlays ? fs::path() : fs::canonical(scratch()) / "shadow",
                  .reads = reads_};
  if (!has_bubblewrap()) enter_without_bubblewrap(folder, rules);
  invocation = prepare_init(control, mechanisms_.gate ? std::optional(rules) : std::nullopt, invocation);
  if (!has_bubblewrap()) return;
  const std::vector<std::string> options = prepare_bubblewrap(layout_, scratch(), folder, network_);
  invocation.program = mechanisms_.bubblewrap;
  invocation.argv.insert(invocation.argv.begin(), options.begin(), options.end());
}

bool Confinement::is_writable(const fs::path& folder) const {
  std::error_code error;
  const View view = layout_.view_around(fs::canonical(folder, error)).second;
  return !error && view != View::read_only;
}

void Confinement::redirect_temporary_files(Environment& environment) const {
  if (is_writable(environment.contains("TMPDIR") ? environment["TMPDIR"] : "/tmp")) return;
  environment["TMPDIR"] = scratch() / "tmp";
  fs::create_directory(environment["TMPDIR"]);
}

void Confinement::enter_without_bubblewrap(const fs::path& folder, GateRules& rules) const {
  bool uses_shared_memory_folder = false;
  for (const auto& [path, view] : layout_.views) {
    if (view == View::shared || view == View::overlay) rules.writable.push_back(path);
    uses_shared_memory_folder |= is_within(path, kSharedMemory);
  }
  if (mechanisms_.namespaces && !uses_shared_memory_folder) {
    mount_private_shared_memory();
    rules.writable.emplace_back(kSharedMemory);
  }
  if (rules.own_network) enter_network_namespace();
  // The working folder that we have still refers to what lies under the overlay.
  checked(chdir(folder.c_str()), "enter " + folder.string());

  std::vector<fs::path> open_to_landlock = rules.writable;
  // Landlock cannot tell the command's entries in the machine's /dev/shm from others'. Only the gate can.
  if (mechanisms_.gate && std::ranges::count(rules.writable, fs::path(kSharedMemory)) == 0) {
    rules.claims = claims_in(scratch());
    fs::create_directory(rules.claims);
    open_to_landlock.emplace_back(kSharedMemory);
  }
  if (mechanisms_.landlock) restrict_writes_to(open_to_landlock);
}

}  // namespace torchtriage::sandbox
