#include "cli/commands.hpp"

#include <sched.h>

#include "sandbox/interrupt.hpp"

namespace torchtriage {

void Changes::apply_to(Policy& policy) const {
  policy = {known.value_or(policy.known), fail_on.value_or(policy.fail_on)};
}

void Changes::apply_to(Effort& effort) const {
  effort.budget = budget.value_or(effort.budget);
  effort.jobs = jobs.value_or(effort.jobs);
  effort.no_cpp = effort.no_cpp || no_cpp;
}

unsigned usual_jobs() {
  constexpr int kMost = 8;
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? static_cast<unsigned>(std::min(CPU_COUNT(&cores), kMost))
                                                         : 1;
}

int interrupted_status() { return exit_status({.interrupt = interrupt_signal()}); }

}  // namespace torchtriage
