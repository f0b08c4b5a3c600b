#pragma once

#include "minimizer/search.hpp"
#include "minimizer/source/passes.hpp"

namespace torchtriage {

using SourceSearch = Search<Source>;

enum class Tactic {
  /// All patches together, then in halves: for those that mostly succeed.
  together,
  /// One after the other. Successes come in runs, so after one the next few that still run are tried at once.
  each,
  /// The first that succeeds, then a new list: for patches that move text which other patches change.
  afresh,
};
struct SourcePass {
  std::string_view name;
  Patches (*list)(const Scene&);
  Tactic tactic;
  /// It shrinks numbers, and one that has shrunk can make room for a larger one to.
  bool of_numbers = false;
};

/// Runs the source passes on one search.
class SourceReducer {
 public:
  SourceReducer(SourceSearch& search, SourceTools& tools) : search_(search), tools_(tools) {}

  /// Tries the program without what did not run, then whole: each on these cheaper backends, and last on its own.
  /// The empty backend stands for no compilation. False if nothing shows the failure.
  bool start(const std::vector<std::string>& backends = {});

  /// Goes on from this text in place of the best program's, if it shows the failure.
  bool move_to(const std::string& text);

  /// Leaves the program's numbers as they are: a hang needs all the rounds of its loop, not just a trial's worth.
  void keep_numbers() { keeps_numbers_ = true; }

  /// Runs the passes until none of them makes progress.
  void reduce();

  /// Copies in what the program uses of libraries and reduces that too. False if it still imports one.
  bool leave_libraries();

 private:
  /// Repeats a pass for as long as that can pay.
  bool run(const SourcePass& pass);
  void drop_files();
  bool apply(const SourcePass& pass);
  bool apply(const SourcePass& pass, Patches patches);
  /// Drops what the last change has left unused.
  void sweep();
  bool apply_in_turn(const Patches& patches, bool first_only);
  /// Nothing if that is no change, or leads back to an earlier program.
  [[nodiscard]] std::optional<Source> changed_by(Source source, const Patches& patches,
                                                 SourceSearch::Items items) const;
  /// Makes the patched text the new base.
  void rebase();
  /// Offers the best program as it now reads, which parsing has tidied since it was last tried.
  bool try_best();
  Scene scene();

  SourceSearch& search_;
  SourceTools& tools_;
  bool keeps_numbers_ = false;
  std::vector<NodeId> guilty_;
  std::optional<Observation> observation_;
  /// Texts that were the best once. Coming back to one means that two passes undo each other.
  std::set<std::string> visited_;
  /// Statements that a sweep has tried. One that is still there is read by a library, and the next sweep spares it.
  std::set<std::string> needed_unseen_;
};

}  // namespace torchtriage
