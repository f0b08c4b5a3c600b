#include "sandbox/confinement.hpp"

#include <algorithm>

#include <sys/resource.h>

#include "sandbox/bubblewrap.hpp"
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

}  // namespace

Confinement::Confinement(const Command& command, Mechanisms mechanisms)
    : mechanisms_(std::move(mechanisms)),
      scratch_(std::make_shared<TemporaryFolder>(roomy_temporary_folder())),
      layout_(plan_layout(command, scratch(), {.overlays = mechanisms_.overlays, .replicas = has_init()})),
      network_(command.isolation.value().network),
      memory_(command.limits.memory) {}

void Confinement::enter(Invocation& invocation, const fs::path& folder, int control) {
  forbid_core_dumps();
  if (mechanisms_.namespaces) enter_mount_namespace();
  if (mechanisms_.overlays) mount_overlays(layout_, scratch(), memory_);
  redirect_temporary_files(invocation.environment);
  if (!has_init()) {
    enter_without_bubblewrap(folder);
    return;
  }
  const std::vector<std::string> init = prepare_init(control, invocation.program, invocation.argv);
  invocation.program = mechanisms_.bubblewrap;
  invocation.argv = prepare_bubblewrap(layout_, scratch(), folder, network_);
  invocation.argv.insert(invocation.argv.end(), init.begin(), init.end());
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

void Confinement::enter_without_bubblewrap(const fs::path& folder) const {
  std::vector<fs::path> writable{kSharedMemory};
  bool uses_shared_memory_folder = false;
  for (const auto& [path, view] : layout_.views) {
    if (view == View::shared || view == View::overlay) writable.push_back(path);
    uses_shared_memory_folder |= is_within(path, kSharedMemory);
  }
  if (mechanisms_.namespaces) {
    if (!uses_shared_memory_folder) mount_private_shared_memory();
    if (!network_) enter_network_namespace();
  }
  // The working folder that we have still refers to what lies under the overlay.
  checked(chdir(folder.c_str()), "enter " + folder.string());
  if (mechanisms_.landlock) restrict_writes_to(writable);
}

}  // namespace torchtriage::sandbox
