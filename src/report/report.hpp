#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "classify/failure.hpp"
#include "minimizer/oracle.hpp"
#include "report/answers.hpp"
#include "support/rate.hpp"

namespace torchtriage {

enum class Blame { user, environment, compiler, unknown };

std::string_view name_of(Blame blame);

inline bool is_graph_form(std::string_view form) { return form == "dynamo" || form == "aten"; }

/// A repro that does without the compiler's Python. Its commands work in a folder that holds it alone.
struct NativeFile {
  std::string path;
  std::string build;
  /// Empty where the build is what fails.
  std::string run;
};

/// An op of the graph that a repro was cut from.
struct Neighbour {
  std::string name;
  std::optional<SourceLine> line;
  /// It is in the repro.
  bool is_guilty = false;
  bool follows_a_gap = false;
};

struct Repro {
  /// Relative to the output folder.
  std::string python;
  bool verified = false;
  /// What it was reduced from: "dynamo", "aten", "frame" or "program".
  std::string form;
  /// What it needs besides torch.
  std::vector<std::string> needs;
  /// The lines of the program that its ops came from, if there are few.
  std::vector<SourceLine> origins;
  /// The data files beside it.
  std::vector<std::string> files;
  /// The names of the ops that are left in it, sorted.
  std::vector<std::string> ops;
  std::optional<NativeFile> cpp;
  /// Why there is none.
  std::string no_cpp;
  /// A Triton kernel, or PTX.
  std::optional<NativeFile> kernel;
  /// The dtypes that it names, but for float32.
  std::vector<std::string> dtypes;
  /// What it has to show, and to do without the compiler, as JSON objects. Empty in a report from before they were
  /// stored.
  std::string symptom;
  std::string control;
  /// Its ops and those around them, in the graph's order.
  std::vector<Neighbour> neighbours;
  /// The files that `explain` makes of it: a regression test, and the nearest program that passes.
  std::string test;
  std::string passing;
};

struct Reduction {
  int ops_before = 0;
  int ops_after = 0;
  int trials = 0;
  int cache_hits = 0;
  int discarded = 0;
  int probes = 0;
  std::map<std::string, int> verdicts;
  double seconds = 0;
  std::map<std::string, PassCounts> passes;
  /// At each step of the search: the trials so far, and the ops that were left.
  std::vector<std::pair<int, int>> history;
};

/// Why there is no verified repro.
struct Obstacle {
  /// "capture", "replay", "minimize" or "verify".
  std::string step;
  std::string reason;
};

/// The step of the program that led to the failure, where that is not the line that raised.
struct Cause {
  /// For a lost gradient: no_grad, detach, integer, frozen, nothing or compiled_region. Else mutation, guard,
  /// growth, rounding, random or memory.
  std::string kind;
  std::string text;
  std::optional<SourceLine> line;
  /// For compiled_region: the op that made the tensor, if it was made there.
  std::string op;
};

/// An entry of a known-failure file.
struct KnownFailure {
  std::string fingerprint;
  std::string kind;
  std::string title;
  /// Where the fingerprint was made from them.
  std::vector<std::string> ops;
  std::string note;
};

/// What `explain` found out.
struct Explanation {
  std::vector<Experiment> ablation;
  /// The subsystem that the compiler bisector blames, as "inductor: lowerings", and the pass or lowering within it.
  std::string subsystem;
  std::string step;
  /// Why there is none.
  std::string no_subsystem;
  /// Changes under which the repro passed.
  std::vector<std::string> workarounds;
  std::vector<Experiment> releases;
  /// The TORCH_TRACE log.
  std::string trace;
};

/// A failure and what was found out about it. A log alone tells only the failure.
struct Finding {
  Failure failure;
  std::optional<Blame> blame;
  std::string blame_reason;
  /// The first of eager, aot_eager and inductor that fails, or else the user's backend.
  std::string backend;
  std::optional<Cause> cause;
  std::optional<Repro> repro;
  std::optional<Reduction> reduction;
  std::optional<Obstacle> obstacle;
  /// "budget", "interrupted", "deferred" or "unsure" while `resume` has work left.
  std::string unfinished;
  /// The log that it was read from.
  std::string log;
  /// How often the repro failed, if not every time.
  std::optional<Rate> flaky;
  /// For a repro on a GPU.
  std::optional<bool> also_on_cpu;
  /// The message without private names and secrets, of which only the run's own environment can tell.
  std::string title;
  std::optional<KnownFailure> known;
  /// The fingerprints of known failures that the same graph or run shows too.
  std::vector<std::string> also_known;
  /// The draft of a bug report.
  std::string issue;
  std::optional<Explanation> explanation;
  /// As its report had it, for a finding that was read from one.
  std::string stored_fingerprint;
  /// Why it could not be told whether this is a known failure, or of a class that fails the job. Empty if it could.
  std::string undecided;
  /// The stored fingerprint was final, so it stays, whichever release made it.
  bool keeps_fingerprint = false;
  /// The user's data that its message or evidence quotes, which goes into nothing that is shared.
  std::vector<std::string> quoted_data;
  /// The backend whose makers have to mend it, if that is not one of PyTorch's.
  std::string backend_at_fault;
  std::optional<Regression> regression;
  /// What the repro did under --baseline, and in the releases that `bisect` tried.
  std::optional<Experiment> baseline;
  std::vector<Experiment> bisection;
  std::optional<Unblocked> unblock;
};

inline bool has_verified_repro(const Finding& finding) { return finding.repro && finding.repro->verified; }

struct Target {
  std::vector<std::string> command;
  std::optional<int> exit_code;
  std::optional<int> signal;
  /// The limit that ended it: "time", "memory" or "output".
  std::string limit;
  std::optional<double> seconds;
  std::string python;
  std::string torch;
  /// How many times it was run. All but the last passed.
  int attempts = 1;
  /// A failure ended it, so nothing after that was tested.
  bool cut_short = false;
  /// See identity_of().
  std::string identity;
};

/// Whether the report was written before the command had come to an end of its own.
inline bool was_stopped(const Target& target) {
  return !target.command.empty() && target.cut_short && !target.exit_code && !target.signal && target.limit.empty();
}

/// How far the calls of compiled graphs and packages were checked.
struct Coverage {
  std::int64_t checked = 0;
  /// Of those: some value or gradient could not be judged, for a reason that the notes give.
  std::int64_t partly = 0;
  /// The others, by their reason.
  std::map<std::string, std::int64_t> unchecked;

  [[nodiscard]] std::int64_t calls() const;
};

struct Report {
  Target target;
  std::vector<Finding> findings;
  std::vector<std::string> notes;
  /// The classes that fail the job. Empty for all.
  std::vector<std::string> fail_on;
  std::vector<KnownFailure> known_not_seen;
  /// Seconds by step.
  std::map<std::string, double> steps;
  /// What was asked for and could not be done, so that finding no failure does not mean that there is none.
  std::vector<std::string> incomplete;
  /// Only if results were checked.
  std::optional<Coverage> checked;
  std::vector<Recompile> recompiles;
};

/// Whether it is undecided, or new and of a class that `fail_on` selects.
bool fails_the_job(const Finding& finding, const std::vector<std::string>& fail_on);

inline constexpr int kReportFormat = 1;

std::string to_json_text(const Report& report);

/// Throws UsageError if the text is damaged or of a later format.
Report report_from_json_text(std::string_view text);

}  // namespace torchtriage
