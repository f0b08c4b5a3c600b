#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace torchtriage::classification {

struct NoticeRule;
struct TraceRule;

/// One line that is left of a failure: a frame of the compiler, or a toolchain's error.
struct Trace {
  const TraceRule* rule = nullptr;
  std::string line;
  std::optional<int> rank;
};

/// Consecutive lines of one writer that may describe a failure, without their prefixes.
struct Excerpt {
  enum class Kind {
    traceback,
    /// Frames or an exception with no `Traceback` line before them.
    fragment,
    /// One test's section of a pytest report.
    pytest,
    /// Stacks written by faulthandler.
    dump,
    /// A line that a notice rule matched, and what follows it.
    notice,
  };

  Kind kind = Kind::traceback;
  std::string text;
  std::optional<int> rank;
  const NoticeRule* notice = nullptr;
  /// Printed by code that had caught the exception.
  bool handled = false;
  /// The log stops in this excerpt, which may therefore be incomplete.
  bool ends_log = false;
  /// The numbers of the lines at which it began the first and the last time.
  uint64_t first_seen = 0;
  uint64_t last_seen = 0;
};

/// Keeps the earliest and the latest distinct excerpts: a root cause comes early, and what ended the run comes last.
/// Between them it has room set aside for those of the compiler, so that a flood of other errors does not bury one.
class ExcerptStore {
 public:
  void add(const Excerpt& excerpt);
  void move_to(std::vector<Excerpt>& all);
  /// Whether an excerpt has been dropped to make room.
  bool has_lost() const { return lost_; }

 private:
  /// What is left of a share of the store.
  struct Room {
    size_t excerpts = 4096;
    size_t bytes = size_t{12} << 20U;

    /// Takes room for an excerpt, if there is enough.
    bool take(const Excerpt& excerpt);
  };

  std::vector<Excerpt> excerpts_;
  /// The hash of each excerpt, and the excerpt of each hash.
  std::vector<uint64_t> hashes_;
  std::unordered_map<uint64_t, size_t> slots_;
  Room for_any_;
  Room for_the_compiler_;
  /// The slots of those that found no room, which take turns.
  std::vector<size_t> latest_;
  size_t replaced_ = 0;
  bool lost_ = false;
};

}  // namespace torchtriage::classification
