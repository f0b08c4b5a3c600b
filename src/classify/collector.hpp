#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "classify/excerpt.hpp"
#include "classify/log_line.hpp"
#include "classify/margins.hpp"

namespace torchtriage::classification {

/// Picks the excerpts out of a stream of lines. It only finds where they begin and end: reading them waits until the
/// log is over, when few are left.
class Collector {
 public:
  explicit Collector(bool graph_breaks) : graph_breaks_(graph_breaks) {}

  /// Lines of different sources never belong to one excerpt.
  void add(std::string_view raw_line, uint64_t source);
  /// In order of first appearance.
  std::vector<Excerpt> finish();
  /// Whether any was dropped for lack of room.
  bool lost_errors() const { return lost_writers_ || errors_.has_lost(); }
  bool lost_notices() const { return notices_.has_lost(); }
  /// The first line that shows the compiler failing, whether or not an excerpt holds it.
  const std::optional<Trace>& trace() const { return trace_; }

 private:
  /// An excerpt that is still growing.
  struct Draft {
    Excerpt excerpt;
    bool open = false;
    bool has_traceback = false;
    /// It has got as far as an exception.
    bool named = false;
    int quote_depth = 0;
    /// Lines and bytes since the last frame or heading.
    size_t plain_lines = 0;
    size_t plain_bytes = 0;
    uint64_t last_line = 0;
  };

  /// A notice has a draft of its own, since it can appear in the middle of an exception's message.
  struct Writer {
    Draft error;
    Draft notice;
    /// The keywords of the last line that was not blank.
    uint64_t previous = 0;
  };

  void take_line();
  /// The window's line, and its keywords.
  LogLine without_prefixes(uint64_t& keywords);
  bool learn_margin(const LogLine& line, uint64_t keywords);
  void note_trace(const LogLine& line, uint64_t keywords);
  const NoticeRule* match_notice(std::string_view text, uint64_t keywords) const;
  Writer* add_writer(uint64_t id);
  void begin_traceback(Writer& writer, const LogLine& line);
  void begin_other(Writer& writer, const LogLine& line, uint64_t keywords);
  void open(Draft& draft, Excerpt::Kind kind, const LogLine& line);
  void append(Draft& draft, const LogLine& line, uint64_t keywords);
  void close(Draft& draft);

  bool graph_breaks_;
  LineWindow window_;
  Margins margins_;
  std::optional<Trace> trace_;
  uint64_t line_number_ = 0;
  std::unordered_map<uint64_t, Writer> writers_;
  bool lost_writers_ = false;
  /// Apart, so that a flood of one cannot push out the other.
  ExcerptStore errors_;
  ExcerptStore notices_;
};

}  // namespace torchtriage::classification
