#include "sandbox/process.hpp"

#include <algorithm>
#include <array>
#include <csignal>

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "sandbox/child.hpp"
#include "sandbox/interrupt.hpp"
#include "sandbox/memory_gauge.hpp"
#include "sandbox/process_tree.hpp"
#include "sandbox/terminal.hpp"

namespace torchtriage {
namespace {

using Clock = std::chrono::steady_clock;
using sandbox::Descriptor;

// Bounds how late a limit is noticed, or a signal that came just before the wait.
constexpr Seconds kLongestWait{0.05};
constexpr int kMostInTerminal = 1 << 20;

/// Like write(2), but a closed pipe is only an error, whatever this program does about SIGPIPE.
ssize_t write_quietly(const Descriptor& pipe, std::string_view bytes) {
  const auto previous = std::signal(SIGPIPE, SIG_IGN);
  const ssize_t count = write(pipe.get(), bytes.data(), bytes.size());
  const int error = errno;
  std::signal(SIGPIPE, previous);
  errno = error;
  return count;
}

}  // namespace

struct Process::State {
  State(const Command& command, OutputSink sink)
      : limits(command.limits),
        terminal(command.terminal),
        sink(std::move(sink)),
        child(command, command.isolation ? sandbox::available_mechanisms() : sandbox::Mechanisms{}),
        memory(child.supervisor(), limits.memory) {}

  /// One wait and what follows from it. True if the caller has something to look at.
  bool step(Seconds patience, bool writing) {
    std::array<pollfd, 4> events{{{child.output.get(), POLLIN, 0},
                                  {child.errors.get(), POLLIN, 0},
                                  {child.control(), POLLIN, 0},
                                  {writing ? child.input.get() : -1, POLLOUT, 0}}};
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::clamp(patience, Seconds{}, kLongestWait));
    const bool signalled = ::poll(events.data(), events.size(), static_cast<int>(wait.count())) < 0;
    const std::uint64_t bytes_before = output_bytes;
    if (events[0].revents != 0) deliver(child.output, Stream::out);
    if (events[1].revents != 0) deliver(child.errors, Stream::err);
    if (child.gone()) {
      finish();
    } else if (!child.end()) {
      enforce_limits();
      if (terminal) pass_on_resize();
    }
    return signalled || output_bytes != bytes_before || outcome;
  }

  /// Reads once, and returns the number of bytes.
  size_t deliver(Descriptor& pipe, Stream stream) {
    const ssize_t count = read(pipe.get(), buffer.data(), buffer.size());
    // A pseudo-terminal gives EIO where a pipe would end.
    if (count == 0 || (count < 0 && errno == EIO)) pipe.close();
    if (count <= 0) return 0;
    const auto size = static_cast<size_t>(count);
    const std::uint64_t room = limits.output ? *limits.output - std::min(*limits.output, output_bytes) : size;
    output_bytes += size;
    if (size > room) stop(Stop::output);
    if (room > 0 && sink) sink(stream, {buffer.data(), std::min<size_t>(size, room)});
    return size;
  }

  /// Takes only what the pipe holds now: a process outside the tree may have been handed its other end.
  void drain(Descriptor& pipe, Stream stream) {
    int waiting = 0;
    if (pipe) ioctl(pipe.get(), FIONREAD, &waiting);
    // A pseudo-terminal counts only a part of what it holds.
    if (terminal && isatty(pipe.get()) != 0) waiting = kMostInTerminal;
    for (size_t count = 1; waiting > 0 && count > 0; waiting -= static_cast<int>(count)) count = deliver(pipe, stream);
    pipe.close();
  }

  /// The command heard of the new size before its own terminals had it, so it is told again.
  void pass_on_resize() const {
    const bool output_resized = sandbox::follow_size(child.output, STDOUT_FILENO);
    if (sandbox::follow_size(child.errors, STDERR_FILENO) || output_resized) signal_all(SIGWINCH);
  }

  void signal_all(int signal) const {
    for (const pid_t process : sandbox::descendants_of(child.supervisor())) ::kill(process, signal);
  }

  void enforce_limits() {
    if (reason != Stop::none) return;
    memory.update();
    if (memory.over_limit()) stop(Stop::memory);
    if (limits.time && Clock::now() - child.start_time() >= *limits.time) stop(Stop::time);
  }

  void stop(Stop why) {
    if (reason == Stop::none) reason = why;
    child.kill();
  }

  void finish() {
    drain(child.output, Stream::out);
    drain(child.errors, Stream::err);
    child.input.close();
    if (child.shares_terminal() && interrupt_signal() != 0) stop(Stop::requested);
    const sandbox::Notice end = child.end().value();
    Outcome result{.stop = reason, .elapsed = end.time - child.start_time(), .peak_memory = memory.peak()};
    if (WIFSIGNALED(end.value)) {
      result.signal = WTERMSIG(end.value);
    } else {
      result.exit_code = WEXITSTATUS(end.value);
    }
    outcome = result;
  }

  Limits limits;
  bool terminal;
  OutputSink sink;
  sandbox::Child child;
  sandbox::MemoryGauge memory;
  std::uint64_t output_bytes = 0;
  Stop reason = Stop::none;
  std::optional<Outcome> outcome;
  std::array<char, 1 << 16> buffer{};
};

Process::Process(const Command& command, OutputSink sink) : state_(std::make_unique<State>(command, std::move(sink))) {}

Process::~Process() = default;

std::optional<Outcome> Process::poll(Seconds patience) {
  const auto began = Clock::now();
  const int known_interrupt = interrupt_signal();
  while (!state_->outcome) {
    const bool news = state_->step(patience - (Clock::now() - began), false);
    if (news || interrupt_signal() != known_interrupt || Clock::now() - began >= patience) break;
  }
  return state_->outcome;
}

bool Process::write(std::string_view bytes) {
  Descriptor& input = state_->child.input;
  while (input && !bytes.empty()) {
    const ssize_t count = write_quietly(input, bytes);
    if (count >= 0) {
      bytes.remove_prefix(static_cast<size_t>(count));
    } else if (errno == EAGAIN) {
      // The command may read no more until we have taken its output.
      state_->step(kLongestWait, true);
    } else {
      input.close();
    }
  }
  return bytes.empty();
}

void Process::signal_all(int signal) const {
  if (!state_->outcome) state_->signal_all(signal);
}

void Process::pass_on(int signal) const {
  if (state_->outcome) return;
  state_->child.await_handlers(signal);
  if (!interrupt_was_typed() || !state_->child.shares_terminal()) state_->signal_all(signal);
}

void Process::signal_command(int signal) const {
  if (state_->outcome) return;
  for (const pid_t child : sandbox::children_of(state_->child.supervisor())) kill(child, signal);
}

void Process::stop() { state_->stop(Stop::requested); }

Outcome run_command(const Command& command, const OutputSink& sink) {
  Process process(command, sink);
  while (true) {
    if (interrupt_signal() != 0) process.stop();
    if (const auto outcome = process.poll(kLongestWait)) return *outcome;
  }
}

}  // namespace torchtriage
