#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "classify/failure.hpp"

namespace torchtriage {

/// How a live run ended. A saved log has none.
struct Ending {
  std::optional<int> exit_code;
  std::optional<int> signal;
  bool timed_out = false;
  bool out_of_memory = false;
};

struct ClassifyOptions {
  /// Count logged graph breaks as failures.
  bool graph_breaks = false;
};

/// Reads a log in pieces of any size, in bounded memory.
class Classifier {
 public:
  explicit Classifier(ClassifyOptions options = {});
  Classifier(Classifier&&) noexcept;
  Classifier& operator=(Classifier&&) noexcept;
  ~Classifier();

  /// `text` is UTF-8, perhaps with stray bytes. Whole lines of several sources may come in turns, and are read apart.
  void feed(std::string_view text, std::uint64_t source = 0);

  /// Each distinct failure once, root cause first. A run that exited 0 has only fallbacks, whatever tracebacks it
  /// printed; a run that ended in any other way has at least one fatal failure.
  std::vector<Failure> finish(const std::optional<Ending>& ending = std::nullopt);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The usual advice for a class.
std::string next_step_for(FailureClass kind);
/// With the next step that suits an export, or what was done with an exported program.
Failure after_an_export(Failure failure);

std::vector<Failure> classify(std::string_view log, const std::optional<Ending>& ending = std::nullopt,
                              ClassifyOptions options = {});

}  // namespace torchtriage
