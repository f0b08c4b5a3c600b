#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "emit/script.hpp"
#include "lab/run.hpp"
#include "minimizer/oracle.hpp"
#include "symptom/spec.hpp"

namespace torchtriage {

/// What one run of a script showed.
struct Ruling {
  Verdict verdict = Verdict::invalid;
  /// What the script printed, with its own sizes and names; or why there is no answer.
  std::string message;
  /// The script's lines that the failure passed through. The one where it happened is last.
  std::vector<int> lines;

  /// Whether the script is free of all failure. One that fails in another way, or is invalid, does not show that.
  [[nodiscard]] Seen<bool> passes() const;
  /// The run gave no answer, so another may.
  [[nodiscard]] bool is_unsure() const { return verdict == Verdict::timed_out || verdict == Verdict::broken; }
};

Ruling ruling_for(const Unsure& doubt);
std::string_view name_of(Verdict verdict);

/// One way of telling that a run shows a failure. It starts no process, and knows only its spec.
class Symptom {
 public:
  explicit Symptom(Spec spec) : spec_(std::move(spec)) {}
  virtual ~Symptom() = default;

  [[nodiscard]] const Spec& spec() const { return spec_; }

  [[nodiscard]] virtual Watch watch(const Script& script) const;
  /// Whether a trial that is still running has shown it, going by its report so far.
  [[nodiscard]] virtual bool has_shown(const Script& /*script*/, std::string_view /*report*/) const { return false; }
  [[nodiscard]] virtual Ruling judge(const Script& script, const RunResult& run) const;
  /// Whether this is the failure, going by its text alone.
  [[nodiscard]] virtual bool matches(const Failure& failure) const = 0;

  /// The script as it has to be to fail with no agent watching, and the symptom that it then has.
  [[nodiscard]] virtual Script standing_alone(Script script) const { return script; }
  [[nodiscard]] virtual Spec when_alone(const Script& /*script*/) const { return spec_; }
  /// What the header of a repro tells its reader to expect, given what a trial printed.
  [[nodiscard]] virtual std::string expectation(const std::string& printed) const { return printed; }

  /// It shows as time that passes. So its trials are not repeated, and a loop keeps its rounds.
  [[nodiscard]] virtual bool takes_time() const { return false; }
  /// Where a repro that trials accepted can fail verification: a symptom that is harder to show, until there is none.
  [[nodiscard]] virtual std::optional<Spec> stricter() const { return std::nullopt; }

 protected:
  /// Whether a failure that matches is also like the original in what only the whole run tells.
  [[nodiscard]] virtual bool is_alike(const Failure& /*failure*/, const Script& /*script*/,
                                      const RunResult& /*run*/) const {
    return true;
  }

 private:
  Spec spec_;
};

/// What a symptom is chosen from.
struct Evidence {
  const Failure& failure;
  /// The stacks of the process in its last moments.
  std::string samples;
  /// Reads what the program printed.
  std::function<std::string()> log = [] { return std::string(); };
  ClassifyOptions options;
  /// The repro gets to the failure by another way than the program did, so the stack cannot be compared.
  bool by_another_way = false;
  /// See ops_that_fixed_sizes().
  std::string fixed_by;
  /// The user's own test, as a line of shell.
  std::string test;
};

/// One row of the table in symptoms.cpp.
struct SymptomKind {
  std::string_view name;
  /// The fields of its spec, if it suits the failure.
  std::optional<Spec> (*choose)(const Evidence&);
  std::shared_ptr<const Symptom> (*make)(const Spec&);
};

template <class Kind>
std::shared_ptr<const Symptom> make(const Spec& spec) {
  return std::make_shared<Kind>(spec);
}

std::shared_ptr<const Symptom> symptom_for(const Evidence& evidence);
/// Throws UsageError for one that this release does not know.
std::shared_ptr<const Symptom> symptom_from(const Spec& spec);

/// Whether no backend but Inductor can show the failure.
bool needs_inductor(const Failure& failure);
/// Whether it arises before the graph's kernels are built, or beside them, as in a library's op or a check of strides.
bool lies_outside_kernels(const Failure& failure);

/// Whether the script has a backward pass of its own.
bool runs_backward(const Script& script);

}  // namespace torchtriage
