#include <algorithm>
#include <array>
#include <csignal>
#include <limits>

#include "classify/finding.hpp"
#include "classify/rules.hpp"
#include "classify/stack.hpp"
#include "classify/text.hpp"
#include "classify/wording.hpp"

namespace torchtriage::classification {
namespace {

struct Signal {
  int number;
  std::string_view name;
  /// As shells and faulthandler spell it.
  std::string_view description;
};

/// The signals that a program brings on itself, and the one that the kernel sends when memory runs out.
constexpr std::array<Signal, 8> kSignals{{{SIGSEGV, "SIGSEGV", "Segmentation fault"},
                                          {SIGABRT, "SIGABRT", "Aborted"},
                                          {SIGFPE, "SIGFPE", "Floating point exception"},
                                          {SIGBUS, "SIGBUS", "Bus error"},
                                          {SIGILL, "SIGILL", "Illegal instruction"},
                                          {SIGTRAP, "SIGTRAP", "Trace/breakpoint trap"},
                                          {SIGSYS, "SIGSYS", "Bad system call"},
                                          {SIGKILL, "SIGKILL", "Killed"}}};
constexpr uint64_t kEndOfLog = std::numeric_limits<uint64_t>::max();

const Signal* signal_numbered(int number) {
  const auto* found = std::ranges::find(kSignals, number, &Signal::number);
  return found == kSignals.end() ? nullptr : found;
}

/// `words` holds a signal's name or description, or is an exit status of -N or 128+N.
const Signal* signal_called(std::string_view words) {
  if (const int status = to_int(words); status != 0) return signal_numbered(status < 0 ? -status : status - 128);
  const auto plain = [](std::string_view text) {
    std::string letters;
    for (const char c : text) {
      if (is_letter(c)) letters += static_cast<char>(c | 0x20);
    }
    return letters;
  };
  const auto* found = std::ranges::find_if(kSignals, [&](const Signal& signal) {
    return contains(words, signal.name) || plain(signal.description).starts_with(plain(words));
  });
  return found == kSignals.end() || words.empty() ? nullptr : found;
}

/// What faulthandler wrote.
struct Dump {
  const Excerpt* excerpt = nullptr;
  /// The thread that crashed or is compiling; otherwise the main one.
  Stack stack;
  /// Whichever thread has them: on a GPU, backward runs in a thread of its own.
  std::optional<SourceLine> user_line;
  std::optional<Phase> phase;
  /// The thread that crashed was running Python code, as a watchdog's is not, nor any while the interpreter exits.
  bool in_python = false;
};

Dump read_dump(const Excerpt* excerpt, bool crashed) {
  if (excerpt == nullptr) return {};
  std::vector<Stack> threads;
  std::optional<size_t> current;
  for (const std::string_view line : split_lines(excerpt->text)) {
    if (contains(line, "(most recent call first)")) {
      if (contains(line, "Current thread") && !current) current = threads.size();
      threads.emplace_back();
    } else if (const auto frame = parse_frame(line); frame && !threads.empty()) {
      threads.back().push_back(*frame);
    }
  }
  Dump dump{excerpt, {}, {}, {}};
  for (Stack& thread : threads) {
    std::ranges::reverse(thread);
    remove_agent_frames(thread);
    if (is_compiling(thread) || !is_compiling(dump.stack)) dump.stack = thread;
    if (const auto line = user_line_of(thread)) dump.user_line = line;
    if (!thread.empty() && dump.phase != Phase::backward) dump.phase = phase_of(thread);
  }
  dump.in_python = crashed && current && !threads[*current].empty();
  if (dump.in_python) dump.stack = threads[*current];
  if (const auto line = user_line_of(dump.stack)) dump.user_line = line;
  return dump;
}

/// The excerpts that bear on how the run ended.
struct Clues {
  const Excerpt* crash_dump = nullptr;
  const Excerpt* last_dump = nullptr;
  const Excerpt* death = nullptr;
  const Signal* reported = nullptr;
  const Excerpt* last_words = nullptr;
  const Excerpt* thrown = nullptr;
  bool launcher_saw_a_death = false;
  bool shell_saw_a_kill = false;
};

Clues gather(const std::vector<Excerpt>& excerpts) {
  Clues clues;
  for (const Excerpt& excerpt : excerpts) {
    if (excerpt.kind == Excerpt::Kind::dump) {
      if (contains(first_line(excerpt.text), "Fatal Python error")) {
        if (clues.crash_dump == nullptr) clues.crash_dump = &excerpt;
      } else if (clues.last_dump == nullptr || excerpt.last_seen > clues.last_dump->last_seen) {
        clues.last_dump = &excerpt;
      }
    } else if (excerpt.notice != nullptr && excerpt.notice->role == NoticeRole::last_words) {
      if (clues.last_words == nullptr) clues.last_words = &excerpt;
    } else if (excerpt.notice != nullptr && excerpt.notice->role == NoticeRole::thrown) {
      if (clues.thrown == nullptr) clues.thrown = &excerpt;
    } else if (excerpt.notice != nullptr && excerpt.notice->role == NoticeRole::death) {
      const auto found = excerpt.notice->line.match(first_line(excerpt.text));
      const Signal* signal = found.size() > 1 ? signal_called(found[1]) : nullptr;
      clues.launcher_saw_a_death = clues.launcher_saw_a_death || excerpt.notice->launcher;
      clues.shell_saw_a_kill =
          clues.shell_saw_a_kill || excerpt.notice->keyword == signal_numbered(SIGKILL)->description;
      // A launcher kills the ranks that outlive a crash, so a crash counts before a kill.
      if (signal != nullptr && (clues.reported == nullptr || clues.reported->number == SIGKILL)) {
        clues.death = &excerpt;
        clues.reported = signal;
      }
    }
  }
  return clues;
}

Finding finding_of(FailureClass kind, std::string message, const Dump& dump, std::string gist) {
  Finding finding{{}, Standing::symptom, kEndOfLog};
  Failure& failure = finding.failure;
  failure.kind = kind;
  failure.message = std::move(message);
  failure.stack = dump.stack;
  failure.user_line = dump.user_line;
  failure.phase = dump.phase;
  if (dump.excerpt != nullptr) {
    failure.rank = dump.excerpt->rank;
    failure.kernels = kernels_in(dump.excerpt->text);
    failure.evidence = leading_lines(dump.excerpt->text, 1);
    const size_t shown = std::min<size_t>(dump.stack.size(), 3);
    for (size_t i = 1; i <= shown; ++i) {
      const SourceLine& frame = dump.stack[dump.stack.size() - i];
      failure.evidence += "\nFile \"" + frame.file + "\", line " + std::to_string(frame.line) + " in " + frame.function;
    }
  }
  sign(failure, "", std::move(gist));
  return finding;
}

void add_evidence(Failure& failure, const Excerpt* excerpt) {
  if (excerpt == nullptr) return;
  failure.evidence.append(failure.evidence.empty() ? "" : "\n").append(leading_lines(excerpt->text, 1));
  if (!failure.rank) failure.rank = excerpt->rank;
}

/// When a limit ends the run, the signal is ours.
bool was_stopped(const std::optional<Ending>& ending) { return ending && (ending->timed_out || ending->out_of_memory); }

/// The signal that ended the command, or that its shell's status stands for. 0 if there is none.
int ending_signal(const std::optional<Ending>& ending) {
  if (!ending || was_stopped(ending)) return 0;
  const int number = ending->signal.value_or(ending->exit_code.value_or(0) - 128);
  return number > 0 && number <= SIGSYS ? number : 0;
}

const Signal* fatal_signal(const Clues& clues, const std::optional<Ending>& ending) {
  const bool stopped = was_stopped(ending);
  const Signal* signal = signal_numbered(ending_signal(ending));
  if (signal == nullptr && clues.reported != nullptr && !(stopped && clues.reported->number == SIGKILL)) {
    signal = clues.reported;
  }
  if (signal == nullptr && clues.crash_dump != nullptr) {
    const std::string_view title = first_line(clues.crash_dump->text);
    signal = signal_called(title.substr(title.rfind(':') + 1));
    // The interpreter aborts after any fatal error of its own.
    if (signal == nullptr) signal = signal_numbered(SIGABRT);
  }
  if (signal == nullptr && clues.last_words != nullptr && !ending) signal = signal_numbered(SIGABRT);
  return signal;
}

/// In a C++ program, an abort is how an exception ends it. The rules for Python's exceptions name this one too.
std::optional<Finding> uncaught(const Clues& clues) {
  if (clues.thrown == nullptr || clues.last_words == nullptr || clues.crash_dump != nullptr ||
      clues.last_words->notice->kind != FailureClass::runtime_crash) {
    return std::nullopt;
  }
  const std::string type(clues.thrown->notice->line.match(first_line(clues.thrown->text)).back());
  const std::string words(clues.last_words->notice->line.match(first_line(clues.last_words->text)).back());
  auto finding = diagnose_traceback("Traceback (most recent call last):\nRuntimeError: " + words + "\n", false);
  if (!finding) return std::nullopt;
  Failure& failure = finding->failure;
  if (!is_specific(failure.kind)) {
    failure.kind = clues.thrown->notice->kind;
    failure.next_step = "Run it under gdb with `catch throw` to see the call that raised.";
  }
  failure.exception = type;
  failure.message = clip(type + ": " + words, kLongestMessage);
  failure.evidence.clear();
  add_evidence(failure, clues.thrown);
  add_evidence(failure, clues.last_words);
  sign(failure, "", failure.gist);
  return Finding{failure, Standing::symptom, kEndOfLog};
}

/// Empty for a death that may be the clean-up after any error: an abort on the way out, or a launcher's kill.
std::vector<FailureClass> what_explains(FailureClass kind, const Signal& signal, const Dump& dump, const Clues& clues,
                                        bool ended_the_command) {
  if (!is_specific(kind)) return {};
  if (signal.number == SIGKILL) {
    if (clues.launcher_saw_a_death) return {};
    if (ended_the_command) return {kind};
    // The shell may have been the one that ran the C++ compiler.
    return clues.shell_saw_a_kill ? std::vector{kind, FailureClass::codegen_segfault} : std::vector<FailureClass>{};
  }
  const bool is_news = signal.number == SIGABRT ? dump.in_python : ended_the_command && clues.crash_dump == nullptr;
  return is_news ? std::vector{kind} : std::vector<FailureClass>{};
}

Finding crash(const Signal& signal, const Clues& clues, bool ended_the_command) {
  if (const auto raised = signal.number == SIGABRT ? uncaught(clues) : std::nullopt) return *raised;
  const Dump dump = read_dump(clues.crash_dump, true);
  const Excerpt* last_words = signal.number == SIGABRT ? clues.last_words : nullptr;
  FailureClass kind = last_words != nullptr ? last_words->notice->kind : FailureClass::runtime_crash;
  if (kind == FailureClass::runtime_crash && is_in_toolchain(dump.stack)) kind = FailureClass::codegen_segfault;
  if (signal.number == SIGKILL) kind = FailureClass::out_of_memory;

  std::string message =
      "The process died of " + std::string(signal.name) + " (" + std::string(signal.description) + ")";
  if (last_words != nullptr) {
    const auto found = last_words->notice->line.match(first_line(last_words->text));
    if (!found.empty()) message.append(": ").append(found.back());
  }
  Finding finding = finding_of(kind, clip(message, kLongestMessage), dump,
                               kind == FailureClass::out_of_memory ? "" : std::string(signal.name));
  add_evidence(finding.failure, last_words);
  add_evidence(finding.failure, clues.reported == &signal ? clues.death : nullptr);
  if (last_words != nullptr) finding.failure.next_step = last_words->notice->next_step;
  finding.explained_only_by = what_explains(kind, signal, dump, clues, ended_the_command);
  if (!is_specific(kind)) {
    finding.standing = Standing::victim;
  } else if (!dump.stack.empty() && signal.number != SIGABRT) {
    // Python code was still running, so any earlier traceback had been survived.
    finding.standing = Standing::cause;
    finding.position = 0;
  }
  return finding;
}

Finding hang(const Clues& clues) {
  const Dump dump = read_dump(clues.last_dump, false);
  if (is_compiling(dump.stack)) {
    return finding_of(FailureClass::compile_hang, "The time limit ran out inside the compiler", dump, "");
  }
  return finding_of(FailureClass::timeout, "The time limit ran out", dump, "");
}

/// Whether something outside ended the command, with a signal that is no crash or by way of timeout(1).
bool was_cancelled(const Clues& clues, const std::optional<Ending>& ending) {
  constexpr int kStatusOfTimeout = 124;
  if (!ending || was_stopped(ending) || (clues.launcher_saw_a_death && !ending->signal)) return false;
  const int number = ending_signal(ending);
  return ending->exit_code == kStatusOfTimeout || (number != 0 && signal_numbered(number) == nullptr);
}

}  // namespace

Failure unexplained(const Ending& ending) {
  Failure failure;
  failure.message = ending.signal      ? "The process was stopped by signal " + std::to_string(*ending.signal)
                    : ending.exit_code ? "The program exited with status " + std::to_string(*ending.exit_code)
                                       : "The program failed";
  sign(failure, "", failure.message);
  return failure;
}

std::vector<Finding> diagnose_deaths(const std::vector<Excerpt>& excerpts, const std::optional<Ending>& ending) {
  const Clues clues = gather(excerpts);
  std::vector<Finding> findings;
  if (const Signal* signal = fatal_signal(clues, ending))
    findings.push_back(crash(*signal, clues, signal->number == ending_signal(ending)));
  if (ending && ending->out_of_memory) {
    findings.push_back(finding_of(FailureClass::out_of_memory, "The memory limit was reached", {}, ""));
    findings.back().standing = Standing::cause;
  } else if (ending && (ending->timed_out || (ending->signal == SIGALRM && clues.last_dump != nullptr))) {
    findings.push_back(hang(clues));
    // A compiler that is still at work was not stopped by an earlier error.
    if (findings.back().failure.kind == FailureClass::compile_hang) findings.back().standing = Standing::cause;
    findings.back().explained_only_by = {findings.back().failure.kind};
  } else if (findings.empty() && clues.last_dump != nullptr &&
             contains(first_line(clues.last_dump->text), "Timeout (")) {
    findings.push_back(hang(clues));
    if (findings.back().failure.kind == FailureClass::timeout) findings.back().standing = Standing::hint;
    findings.back().explained_only_by = {findings.back().failure.kind};
  } else if (was_cancelled(clues, ending)) {
    findings.push_back(
        {unexplained(*ending), Standing::ending, kEndOfLog, {FailureClass::timeout, FailureClass::unknown}});
  }
  return findings;
}

}  // namespace torchtriage::classification
