#pragma once

#include <map>
#include <string>
#include <vector>

#include "classify/failure.hpp"
#include "classify/pattern.hpp"

namespace torchtriage::classification {

/// Names the class of an exception. Every condition that is set must hold, and the first such rule wins.
struct ExceptionRule {
  FailureClass kind = FailureClass::unknown;
  /// The exception's type and those of its wrappers, one a line.
  Pattern type;
  /// The first lines of the message.
  Pattern message;
  /// The whole message, which may hold a compiler's output.
  Pattern output;
  /// The frames, outermost first, as lines of `file:function`.
  Pattern stack;
  /// The part of the compiler that was at work, or `none`.
  Pattern stage;
  /// The exception only reports that another process failed.
  bool victim = false;
  /// The first release lacked this rule, so the fingerprints that it stored were made as if the rule were not there.
  bool added_later = false;
  std::string next_step;
  /// See Failure::is_misuse.
  bool misuse = false;
};

enum class NoticeRole {
  /// The program went on without compilation or CUDA graphs.
  fallback,
  /// A fallback followed by the error that caused it.
  suppressed,
  graph_break,
  /// A shell or launcher says that a process was killed.
  death,
  /// What native code wrote before it aborted.
  last_words,
  /// The type of a LibTorch exception that nothing caught. Its message follows as last words.
  thrown,
  /// A failure that a better report may follow or precede.
  hint,
  /// A process gave up waiting for another.
  victim,
};

/// Recognizes a line outside tracebacks. The first group of `line`, if it has one, is the message.
struct NoticeRule {
  /// Text that the line must hold before `line` is tried.
  std::string keyword;
  Pattern line;
  NoticeRole role = NoticeRole::fallback;
  FailureClass kind = FailureClass::fallback;
  std::string next_step;
  /// The death is reported by a launcher, which itself ends the other ranks when one fails.
  bool launcher = false;
};

/// Recognizes a line that shows the compiler failing, in a saved log that has no error to read.
struct TraceRule {
  /// Its match is the part of the line that matters.
  Pattern line;
  /// The beginning of the exception that quotes such lines, if they tell its class.
  std::string quoted_by;
  /// Otherwise, what the line is.
  std::string message;
};

/// A pattern and the text that goes with it.
struct Mapping {
  Pattern pattern;
  std::string value;
};

/// Adds a later line of a message, the first group of `line`, to its first.
struct DetailRule {
  Pattern when;
  Pattern line;
};

/// Finds a failure's detail: the first group that took part in `line`, or in `summary` if there is no `line`.
struct CauseRule {
  /// The message, cut down to one line.
  Pattern summary;
  /// The whole message.
  Pattern line;
  /// If there are any, the detail is the first kind that fits the group.
  std::vector<Mapping> kinds;
};

/// The contents of the JSON files in this folder, which docs/classes.md explains.
struct Rules {
  std::map<FailureClass, std::string> next_steps;
  /// Where there is no torch.compile to leave out and no graph break to allow.
  std::map<FailureClass, std::string> next_steps_after_export;
  std::vector<ExceptionRule> exceptions;
  std::vector<NoticeRule> notices;
  /// A line must hold one of these words before `traces` are tried.
  std::vector<std::string> trace_keywords;
  std::vector<TraceRule> traces;
  /// Text that begins a line when no margin stands before it.
  Pattern line_start;

  Pattern wrapper_type;
  Pattern wrapper_message;
  /// The same, for those that the first release took for the error itself.
  Pattern later_wrapper_message;
  Pattern wrapped_exception;
  Pattern mutation;
  Pattern non_tensor;

  Pattern torch_file;
  Pattern infrastructure_file;
  Pattern generated_file;
  Pattern relay_frame;
  Pattern compiling_frame;
  Pattern toolchain_frame;
  Pattern backward_frame;
  Pattern joint_trace_frame;
  Pattern export_frame;
  Pattern machinery_frame;
  std::vector<Mapping> stages;

  std::vector<DetailRule> details;
  /// Applied in order: `tidy` to messages, and then `normalize` to make signatures of them.
  std::vector<Mapping> tidy;
  std::vector<Mapping> normalize;

  std::vector<CauseRule> causes;
  /// The exceptions that say that a line of the user's cannot be traced.
  Pattern untraceable_type;
  /// Those among them that name a function of PyTorch or Python, and are one bug wherever it is called.
  Pattern missing_support;
};

/// Compiled on first use.
const Rules& rules();

}  // namespace torchtriage::classification
