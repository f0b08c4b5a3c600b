#include "sandbox/inheritance.hpp"

#include <algorithm>
#include <csignal>
#include <vector>

#include <fcntl.h>

#include "sandbox/descriptor.hpp"

namespace torchtriage::sandbox {
namespace {

struct Inheritance {
  sigset_t ignored{};
  sigset_t blocked{};
  std::vector<int> descriptors;
};

Inheritance present_state() {
  Inheritance state{.descriptors = open_descriptors()};
  sigprocmask(SIG_BLOCK, nullptr, &state.blocked);
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) sigaddset(&state.ignored, number);
  }
  return state;
}

// Taken before main() can change any of it.
const Inheritance kOriginal = present_state();

void pass_on(const Inheritance& state) {
  for (const int number : open_descriptors()) {
    if (std::ranges::count(state.descriptors, number) == 0) fcntl(number, F_SETFD, FD_CLOEXEC);
  }
  for (int number = 1; number < NSIG; ++number) {
    std::signal(number, sigismember(&state.ignored, number) == 1 ? SIG_IGN : SIG_DFL);
  }
  sigprocmask(SIG_SETMASK, &state.blocked, nullptr);
}

}  // namespace

void inherit_original_state() { pass_on(kOriginal); }

void inherit_nothing() { pass_on({}); }

}  // namespace torchtriage::sandbox
