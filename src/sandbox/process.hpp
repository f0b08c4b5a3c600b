#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sandbox/read_watch.hpp"
#include "support/seconds.hpp"

namespace torchtriage {

using Environment = std::map<std::string, std::string>;

Environment current_environment();

/// The executable that `name` means for a command run in `folder` with this PATH, if there is one.
std::optional<std::filesystem::path> find_program(const std::string& name, const Environment& environment,
                                                  const std::filesystem::path& folder);

struct Limits {
  std::optional<Seconds> time;
  /// Resident bytes of the whole process tree. An address-space limit would break CUDA.
  std::optional<std::uint64_t> memory;
  /// Bytes written to stdout and stderr together.
  std::optional<std::uint64_t> output;
};

/// For code that must not change anything: it reads the machine's files, but no write outlives it.
struct Isolation {
  /// Folders whose changes are real.
  std::vector<std::filesystem::path> shared;
  /// Folders that can be written to, with the changes thrown away. /tmp is always one.
  std::vector<std::filesystem::path> disposable;
  /// Otherwise it has a loopback interface of its own and nothing else.
  bool network = false;
  /// Files and folders that it does not see. The real ones stay as they are. Needs Protection::hides.
  std::vector<std::filesystem::path> hidden;
  /// Only on a machine that has the gate.
  ReadWatch reads;
};

enum class Input { none, inherited, pipe };
enum class Stream { out, err };

struct Command {
  std::vector<std::string> argv;
  Environment environment;
  std::filesystem::path folder;
  Limits limits;
  std::optional<Isolation> isolation;
  Input input = Input::none;
  /// Where our stdout or stderr is a terminal, so is the command's. Its output still goes to the sink.
  bool terminal = false;
};

/// Why torchtriage ended a process.
enum class Stop { none, time, memory, output, requested };

struct Outcome {
  std::optional<int> exit_code;
  std::optional<int> signal;
  Stop stop = Stop::none;
  Seconds elapsed{};
  std::uint64_t peak_memory = 0;
};

using OutputSink = std::function<void(Stream, std::string_view)>;

/// A running command and everything it starts. None of it outlives the command, this object or this program.
class Process {
 public:
  /// Throws UsageError if the command cannot be started.
  Process(const Command& command, OutputSink sink);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// Hands output to the sink and enforces the limits. Returns after some output, a signal or `patience`.
  /// The outcome comes once the whole tree is gone and its output delivered.
  std::optional<Outcome> poll(Seconds patience);

  /// Writes to the standard input of a command started with Input::pipe. False if it no longer reads.
  bool write(std::string_view bytes);

  /// Sends a signal to every process of the command.
  void signal_all(int signal) const;

  /// Sends a signal to the command itself, and not to what it has started.
  void signal_command(int signal) const;

  /// Passes on a signal that asked this program to stop, unless the terminal has sent it to the command too. Those of
  /// its processes that handle the signal are then left to end by themselves.
  void pass_on(int signal) const;

  /// Kills the whole tree; poll() then gives the outcome.
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Runs a command to its end, or until this program is interrupted.
Outcome run_command(const Command& command, const OutputSink& sink);

}  // namespace torchtriage
