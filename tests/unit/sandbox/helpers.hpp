#pragma once

#include <array>
#include <csignal>
#include <functional>
#include <string>
#include <thread>

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sandbox/process.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace torchtriage {

/// Only so that a broken sandbox fails a test instead of hanging it.
inline constexpr Seconds kGiveUp{60};

inline Command shell(const std::string& script, const fs::path& folder = "/") {
  return {.argv = {"/bin/sh", "-c", script},
          .environment = {{"PATH", "/usr/bin:/bin"}},
          .folder = folder,
          .limits = {.time = kGiveUp}};
}

struct Result {
  Outcome outcome;
  std::string out;
  std::string err;

  OutputSink sink() {
    return [this](Stream stream, std::string_view text) { (stream == Stream::out ? out : err) += text; };
  }
};

inline Result run(const Command& command) {
  Result result;
  result.outcome = run_command(command, result.sink());
  return result;
}

inline Outcome finish(Process& process) {
  while (true) {
    if (const auto outcome = process.poll(kGiveUp)) return *outcome;
  }
}

inline std::string refusal_of(const Command& command) {
  try {
    run(command);
  } catch (const UsageError& error) {
    return error.what();
  }
  return "no UsageError";
}

inline bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kGiveUp;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

/// Runs `body` as a program of its own, whose exit code is what it returns.
inline pid_t fork_program(const std::function<int()>& body) {
  const pid_t child = fork();
  if (child != 0) return child;
  try {
    _exit(body());
  } catch (...) {
    _exit(99);
  }
}

inline int wait_status(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

/// A daemon that leaves its parent and its session, and ignores polite signals. It is recognized by its command line,
/// because process ids differ inside the sandbox.
class Daemon {
 public:
  /// Shell text that returns once the daemon is on its own.
  [[nodiscard]] std::string start() const {
    return "(setsid sh -c 'trap \"\" INT TERM HUP; echo; exec sleep " + duration_ + "' &) | read -r line; ";
  }

  [[nodiscard]] bool alive() const {
    const std::string wanted = std::string("sleep") + '\0' + duration_ + '\0';
    for (const auto& entry : fs::directory_iterator("/proc")) {
      try {
        if (read_file(entry.path() / "cmdline") == wanted) return true;
      } catch (const std::system_error&) {
        continue;
      }
    }
    return false;
  }

 private:
  std::string duration_ = "300." + std::to_string(getpid());
};

}  // namespace torchtriage
