#include "sandbox/interrupt.hpp"

#include <atomic>
#include <chrono>
#include <csignal>

namespace torchtriage {
namespace {

using Clock = std::chrono::steady_clock;

// timeout(1) and make deliver one request twice: to the process, and through its group.
constexpr std::chrono::milliseconds kEchoWindow{50};

std::atomic<int> first_signal{0};
std::atomic<bool> was_typed{false};
std::atomic<Clock::time_point> first_time;

void on_interrupt(int number, siginfo_t* sender, void* /*context*/) {
  if (first_signal == 0) {
    was_typed = number == SIGINT && sender->si_code == SI_KERNEL;
    first_signal = number;
    first_time = Clock::now();
  } else if (Clock::now() - first_time.load() > kEchoWindow) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
}

}  // namespace

void catch_interrupts() {
  struct sigaction action {};
  action.sa_sigaction = on_interrupt;
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  sigfillset(&action.sa_mask);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);

  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  const bool under_nohup = hangup.sa_handler == SIG_IGN;
  if (!under_nohup) sigaction(SIGHUP, &action, nullptr);
}

int interrupt_signal() { return first_signal; }

bool interrupt_was_typed() { return was_typed; }

}  // namespace torchtriage
