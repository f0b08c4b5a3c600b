#include "classify/collector.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "classify/keyword_filter.hpp"
#include "classify/rules.hpp"
#include "classify/text.hpp"

namespace torchtriage::classification {
namespace {

using Kind = Excerpt::Kind;

constexpr size_t kMostWriters = 1024;
constexpr uint64_t kIdleLines = 4096;
constexpr size_t kExcerptBytes = size_t{96} * 1024;
constexpr size_t kMessageBytes = size_t{32} * 1024;
constexpr size_t kMessageLines = 1000;
constexpr size_t kNoticeLines = 24;

/// The text that gives Python's error reports their structure. The notice rules' keywords follow these.
constexpr auto kLandmarks = std::to_array<std::string_view>({"Traceback (most recent call last)",
                                                             ", line ",
                                                             "(most recent call first)",
                                                             "Fatal Python error: ",
                                                             "Timeout (",
                                                             "During handling of the above exception",
                                                             "The above exception was the direct cause",
                                                             "exception occurred in a subprocess",
                                                             "terminated with the following error",
                                                             "RemoteTraceback",
                                                             "RayTaskError",
                                                             "due to:",
                                                             "Exception ignored ",
                                                             "--- Logging error ---",
                                                             "while attempting to run meta",
                                                             "it/s]",
                                                             "it/s,",
                                                             "s/it]",
                                                             "s/it,",
                                                             ": in ",
                                                             "= FAILURES =",
                                                             "_____",
                                                             "Error: ",
                                                             ".exc."});

constexpr uint64_t landmark(std::string_view text) {
  return uint64_t{1} << (std::ranges::find(kLandmarks, text) - kLandmarks.begin());
}

constexpr uint64_t kHeading = landmark("Traceback (most recent call last)");
constexpr uint64_t kFrame = landmark(", line ");
constexpr uint64_t kShortFrame = landmark(": in ");
constexpr uint64_t kThread = landmark("(most recent call first)");
constexpr uint64_t kFatal = landmark("Fatal Python error: ");
constexpr uint64_t kAlarm = landmark("Timeout (");
constexpr uint64_t kChain =
    landmark("During handling of the above exception") | landmark("The above exception was the direct cause");
constexpr uint64_t kNesting = landmark("exception occurred in a subprocess") |
                              landmark("terminated with the following error") | landmark("RemoteTraceback") |
                              landmark("RayTaskError");
constexpr uint64_t kDueTo = landmark("due to:");
constexpr uint64_t kCaught =
    landmark("Exception ignored ") | landmark("--- Logging error ---") | landmark("while attempting to run meta");
constexpr uint64_t kErrorName = landmark("Error: ");
constexpr uint64_t kProgress = landmark("it/s]") | landmark("it/s,") | landmark("s/it]") | landmark("s/it,");

const KeywordFilter& keyword_filter() {
  static const KeywordFilter filter = [] {
    std::vector<std::string> keywords(kLandmarks.begin(), kLandmarks.end());
    for (const NoticeRule& rule : rules().notices) keywords.push_back(rule.keyword);
    keywords.insert(keywords.end(), rules().trace_keywords.begin(), rules().trace_keywords.end());
    return KeywordFilter(std::move(keywords));
  }();
  return filter;
}

uint64_t notice_keywords() { return ((uint64_t{1} << rules().notices.size()) - 1) << kLandmarks.size(); }

uint64_t trace_keywords() { return ~uint64_t{0} << (kLandmarks.size() + rules().notices.size()); }

bool is_pytest_title(std::string_view text) {
  return text.starts_with("__") && text.ends_with("__") && contains(text, "_ ");
}

bool ends_pytest_section(std::string_view text) {
  return text.starts_with("===") || (text.starts_with("---") && contains(text, " Captured "));
}

bool is_pytest_error(std::string_view text) {
  return text.starts_with("E ") && exception_shape(trim(text.substr(1))) == ExceptionShape::certain;
}

/// The kind of excerpt that a line begins even in the middle of another, `Traceback` aside.
std::optional<Kind> interrupting_kind(std::string_view text, uint64_t keywords) {
  if ((keywords & (kFatal | kThread)) != 0 || ((keywords & kAlarm) != 0 && text.ends_with(")!"))) return Kind::dump;
  if (is_pytest_title(text)) return Kind::pytest;
  return std::nullopt;
}

/// The kind of excerpt that a line is the middle of, where a paste left out the beginning.
std::optional<Kind> fragment_kind(std::string_view text, uint64_t keywords) {
  if (((keywords & kShortFrame) != 0 && contains(text, ".py:")) || is_pytest_error(text)) return Kind::pytest;
  if (((keywords & kFrame) != 0 && text.starts_with("File ")) || exception_shape(text) == ExceptionShape::certain) {
    return Kind::fragment;
  }
  return std::nullopt;
}

/// PyTorch logs below ERROR only what it has recovered from.
bool is_recovered(const LogLine& line) { return line.level != 0 && line.level != 'E' && line.level != 'F'; }

}  // namespace

void Collector::add(std::string_view raw_line, uint64_t source) {
  window_.push(raw_line, source);
  if (window_.is_full()) take_line();
}

bool Collector::learn_margin(const LogLine& line, uint64_t keywords) {
  if ((keywords & ~(kProgress | trace_keywords())) == 0 || line.level != 0) return false;
  const auto is_read = [this](std::string_view text) {
    return exception_shape(text) == ExceptionShape::certain ||
           match_notice(text, keyword_filter().find(text)) != nullptr;
  };
  if (line.text.starts_with("File ") || line.text.starts_with("Traceback") ||
      exception_shape(line.text) == ExceptionShape::certain) {
    return false;
  }
  if (margins_.learn_at_landmark(window_, line.text)) return true;
  return (keywords & (kErrorName | notice_keywords())) != 0 && !is_read(line.text) &&
         margins_.learn_from_neighbours(window_, is_read);
}

LogLine Collector::without_prefixes(uint64_t& keywords) {
  auto [line, margin] = margins_.strip(window_.line());
  keywords = keyword_filter().find(line.text);
  if (learn_margin(line, keywords)) {
    std::tie(line, margin) = margins_.strip(window_.line());
    keywords = keyword_filter().find(line.text);
  }
  if ((keywords & kProgress) != 0) {
    // A progress bar does not end its line, so the next message follows it directly.
    const size_t rate = std::min(line.text.find("it/s"), line.text.find("s/it"));
    if (const size_t end = line.text.find(']', rate); end != std::string_view::npos) {
      line = strip_prefixes(line.text.substr(end + 1));
      keywords = line.text.empty() ? kProgress : keyword_filter().find(line.text) & ~kProgress;
    }
  }
  line.writer += window_.source();
  // A logger puts its margin before the first line of a message only, and the others belong with that one.
  if (margin != 0 && (writers_.contains(line.writer + margin) || keywords == 0 || margins_.goes_on(window_)))
    line.writer += margin;
  return line;
}

void Collector::note_trace(const LogLine& line, uint64_t keywords) {
  if (trace_ || (keywords & trace_keywords()) == 0 || is_recovered(line)) return;
  const auto writer = writers_.find(line.writer);
  // A traceback with its heading speaks for itself.
  if (writer != writers_.end() && writer->second.error.open && writer->second.error.excerpt.kind == Kind::traceback &&
      !writer->second.error.named)
    return;
  const auto rule = std::ranges::find_if(rules().traces, [&](const auto& one) { return one.line.found_in(line.text); });
  if (rule != rules().traces.end()) trace_ = {&*rule, std::string(line.text), line.rank};
}

void Collector::take_line() {
  window_.advance();
  if (window_.line().size() < 6 && writers_.empty()) {
    ++line_number_;
    return;
  }
  uint64_t keywords = 0;
  const LogLine line = without_prefixes(keywords);
  if (line.text.empty() && keywords == kProgress) return;
  if (line.text.starts_with("```")) return;
  ++line_number_;
  note_trace(line, keywords);

  const NoticeRule* notice = match_notice(line.text, keywords);
  const auto known = writers_.find(line.writer);
  Writer* writer = known == writers_.end() ? nullptr : &known->second;
  if (writer == nullptr) {
    const bool has_room = writers_.size() < kMostWriters;
    const bool begins_error = (keywords & (kHeading | kCaught)) != 0 || interrupting_kind(line.text, keywords) ||
                              (has_room && fragment_kind(line.text, keywords));
    if (notice == nullptr && (!begins_error || is_recovered(line))) return;
    writer = add_writer(line.writer);
    lost_writers_ = lost_writers_ || writer == nullptr;
    if (writer == nullptr) return;
  }

  // In pytest's error lines, a notice's words are part of an exception's message.
  if (notice != nullptr && !line.text.starts_with("E  ")) {
    open(writer->notice, Kind::notice, line);
    writer->notice.excerpt.notice = notice;
  }
  if ((keywords & kHeading) != 0) {
    begin_traceback(*writer, line);
  } else {
    begin_other(*writer, line, keywords);
  }
  append(writer->error, line, keywords);
  append(writer->notice, line, keywords);

  // These stand between a wrapper's message and the traceback that it holds.
  const bool filler = line.text.empty() || line.text == R"(""")" || line.text.starts_with("Name=");
  if (!filler) writer->previous = keywords;
  if (!writer->error.open && !writer->notice.open && (writer->previous & kCaught) == 0) writers_.erase(line.writer);
}

std::vector<Excerpt> Collector::finish() {
  while (window_.has_more()) take_line();
  std::vector<Draft*> drafts;
  for (auto& [id, writer] : writers_) drafts.insert(drafts.end(), {&writer.error, &writer.notice});
  std::ranges::sort(drafts, {}, [](const Draft* draft) { return draft->excerpt.first_seen; });
  for (Draft* draft : drafts) {
    draft->excerpt.ends_log = draft->last_line == line_number_;
    close(*draft);
  }
  std::vector<Excerpt> all;
  errors_.move_to(all);
  notices_.move_to(all);
  std::ranges::stable_sort(all, {}, &Excerpt::first_seen);
  return all;
}

const NoticeRule* Collector::match_notice(std::string_view text, uint64_t keywords) const {
  for (uint64_t left = (keywords & notice_keywords()) >> kLandmarks.size(); left != 0; left &= left - 1) {
    const NoticeRule& rule = rules().notices[std::countr_zero(left)];
    if ((rule.role == NoticeRole::graph_break && !graph_breaks_) || !rule.line.found_in(text)) continue;
    // Some settings raise a fallback's words as an exception, and then the program did not go on.
    if (rule.kind != FailureClass::fallback || exception_shape(text) != ExceptionShape::certain) return &rule;
  }
  return nullptr;
}

// When the table is full, a writer in the middle of its stack keeps its place: with thousands of ranks writing at once,
// it is better to read some tracebacks whole than a part of each.
Collector::Writer* Collector::add_writer(uint64_t id) {
  if (writers_.size() == kMostWriters) {
    const auto finished = std::ranges::find_if(writers_, [&](const auto& entry) {
      const Draft& error = entry.second.error;
      return !error.open || error.named || line_number_ - error.last_line > kIdleLines;
    });
    if (finished == writers_.end()) return nullptr;
    close(finished->second.error);
    close(finished->second.notice);
    writers_.erase(finished);
  }
  return &writers_[id];
}

void Collector::begin_traceback(Writer& writer, const LogLine& line) {
  const std::string_view before = trim(line.text.substr(0, line.text.find("Traceback (")));
  const bool continues = (writer.previous & (kChain | kNesting)) != 0 || contains(before, "Original");
  Draft& notice = writer.notice;
  if (notice.open && notice.excerpt.notice->role == NoticeRole::suppressed) {
    const bool introduced = (writer.previous & kDueTo) != 0 || notice.excerpt.first_seen + 1 == line_number_;
    if (line.level != 0 || (notice.has_traceback ? continues : introduced)) {
      notice.has_traceback = true;
      return;
    }
  }
  if (line.level == 0) close(notice);

  Draft& error = writer.error;
  if (is_recovered(line) || (error.open && error.excerpt.kind == Kind::pytest && before.starts_with("E"))) return;
  if (error.open && continues && error.excerpt.kind != Kind::dump) {
    if (error.excerpt.kind == Kind::fragment) error.excerpt.kind = Kind::traceback;
    return;
  }
  open(error, Kind::traceback, line);
  error.excerpt.handled = line.level != 0 || (writer.previous & kCaught) != 0;
}

void Collector::begin_other(Writer& writer, const LogLine& line, uint64_t keywords) {
  Draft& error = writer.error;
  const bool in_pytest = error.open && error.excerpt.kind == Kind::pytest;
  if (in_pytest && ends_pytest_section(line.text)) return close(error);
  // Each member of an exception group is a failure of its own.
  if (line.text.starts_with("+-") && line.text.ends_with("--------")) return close(error);
  if (is_recovered(line) || (in_pytest && line.text.starts_with("E "))) return;

  if (const auto kind = interrupting_kind(line.text, keywords)) {
    const bool next_thread = error.open && error.excerpt.kind == Kind::dump && (keywords & kThread) != 0;
    if (!next_thread) open(error, *kind, line);
  } else if (!error.open || (error.excerpt.kind == Kind::fragment && error.plain_lines > kNoticeLines)) {
    if (writer.notice.open && writer.notice.excerpt.notice->role == NoticeRole::suppressed) return;
    if (const auto fragment = fragment_kind(line.text, keywords)) {
      open(error, *fragment, line);
      error.excerpt.handled = line.level != 0;
    }
  }
}

void Collector::open(Draft& draft, Kind kind, const LogLine& line) {
  close(draft);
  draft.open = true;
  draft.has_traceback = draft.named = false;
  draft.quote_depth = line.quote_depth;
  draft.plain_lines = draft.plain_bytes = 0;
  draft.excerpt.kind = kind;
  draft.excerpt.text.clear();
  draft.excerpt.rank = line.rank;
  draft.excerpt.handled = false;
  draft.excerpt.first_seen = draft.excerpt.last_seen = line_number_;
}

void Collector::append(Draft& draft, const LogLine& line, uint64_t keywords) {
  if (!draft.open) return;
  const Kind kind = draft.excerpt.kind;
  // pytest marks the failing line as Markdown marks a quotation.
  const bool marked = kind == Kind::pytest && line.quote_depth > draft.quote_depth;
  const bool structure = (keywords & (kHeading | kFrame | kShortFrame | kThread | kChain)) != 0;
  const bool in_listing = kind == Kind::pytest && !line.text.starts_with("E");
  if (structure || marked) draft.plain_lines = 0;
  if (structure || in_listing) draft.plain_bytes = 0;
  if (!draft.named && !structure) draft.named = exception_shape(line.text) == ExceptionShape::certain;

  const bool brief = kind == Kind::dump || (kind == Kind::notice && !draft.has_traceback);
  if (!line.text.empty() && ++draft.plain_lines > (brief ? kNoticeLines : kMessageLines)) return close(draft);
  draft.last_line = line_number_;
  if (draft.plain_bytes > kMessageBytes) return;
  draft.plain_bytes += line.text.size() + 1;

  std::string& text = draft.excerpt.text;
  if (marked) text += "> ";
  text += line.text;
  text += '\n';
  if (text.size() > kExcerptBytes) {
    // Of a very deep stack, the outermost and the innermost frames matter.
    const size_t from = text.find('\n', kExcerptBytes / 6);
    text.erase(from, text.find('\n', kExcerptBytes / 2) - from);
  }
}

void Collector::close(Draft& draft) {
  if (!draft.open) return;
  draft.open = false;
  (draft.excerpt.kind == Kind::notice ? notices_ : errors_).add(draft.excerpt);
}

}  // namespace torchtriage::classification
