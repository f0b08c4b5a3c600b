#include "logs/records.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <functional>

#include "classify/pattern.hpp"
#include "classify/text.hpp"
#include "logs/layout.hpp"
#include "support/errors.hpp"

namespace torchtriage::stored {
namespace {

using classification::contains;
using classification::is_digit;

/// Where several are present, the earlier one is the message.
constexpr auto kMessages =
    std::to_array<std::string_view>({"log", "message", "msg", "textpayload", "logmessage", "logentry", "text", "line",
                                     "body", "event", "content", "data", "raw", "output"});
/// Programs use the names from this one on for their own data too.
constexpr const auto* kVague = std::ranges::find(kMessages, "text");
constexpr auto kSources =
    std::to_array<std::string_view>({"stream", "logstream", "logstreamname", "host", "hostname", "node", "pod",
                                     "podname", "container", "containername", "containerid", "pid", "rank", "worker"});
constexpr auto kTimes =
    std::to_array<std::string_view>({"time", "timestamp", "ts", "date", "datetime", "asctime", "realtimetimestamp",
                                     "timeunixnano", "timegenerated", "timegeneratedutc"});

/// `@timestamp`, `_PID` and `pod_name` are spelled in many ways.
std::string plain(std::string_view name) {
  std::string letters;
  for (const unsigned char c : name.substr(name.rfind('.') + 1)) {
    if (std::isalpha(c) != 0) letters += static_cast<char>(std::tolower(c));
  }
  return letters;
}

bool is_among(const auto& names, std::string_view name) { return std::ranges::find(names, name) != names.end(); }

/// A date that begins with its year, or a count since 1970. Only the digits are kept, since `1.5Z` is before `1.55Z`.
std::string sortable(std::string_view given) {
  constexpr std::size_t kDigits = 24;
  std::string time(given);
  if (time.size() < 10 || !std::all_of(time.begin(), time.begin() + 4, is_digit)) return "";
  if (const std::size_t zone = time.find_first_of("+-", sizeof "2025-01-31"); zone != std::string::npos)
    time.resize(zone);
  std::erase_if(time, std::not_fn(is_digit));
  return time.append(kDigits - std::min(time.size(), kDigits), '0');
}

}  // namespace

bool names_a_message(std::string_view name) { return is_among(kMessages, plain(name)); }

bool has_a_time(std::string_view text) {
  static const classification::Pattern kTime(R"(\d:\d\d:\d\d)");
  return kTime.found_in(text);
}

std::optional<Record> record_of(const Fields& fields) {
  Record record;
  const std::string* message = nullptr;
  const auto* best = kMessages.end();
  for (const auto& [spelled, value] : fields) {
    const std::string name = plain(spelled);
    if (const auto* found = std::find(kMessages.begin(), best, name); found != best)
      std::tie(best, message) = std::pair(found, &value);
    if (is_among(kSources, name)) record.source = record.source * 31 + std::hash<std::string>{}(value);
    if (record.time.empty() && is_among(kTimes, name)) record.time = sortable(value);
  }
  if (message == nullptr) return std::nullopt;
  if (best >= kVague && record.time.empty() && record.source == 0 && !contains(*message, " ")) return Record{};
  record.text = *message;
  for (const auto& [name, value] : fields) {
    const bool has_lines = value.find('\n') < value.size() - 1;
    if (has_lines && !message->ends_with(value)) record.text.append("\n").append(value);
  }
  return record;
}

void Records::add(Record record) {
  if (!held_.empty() && !record.time.empty() && record.time > held_.back().time) {
    // Streams that were merged are not quite in order, so one step forward counts only near the start.
    constexpr std::size_t kFew = 16;
    is_in_order_ = held_.size() < kFew || record.time > held_.front().time;
  }
  if (is_in_order_ || record.time.empty()) {
    flush();
    return feed(record);
  }
  held_bytes_ += record.text.size() + sizeof record;
  held_.push_back(std::move(record));
  if (held_bytes_ <= kMostHeld) return;
  if (held_.front().time > held_.back().time)
    throw UsageError("its newest lines come first, and " + too_much_to_hold());
  is_in_order_ = true;
}

void Records::add_plain(std::string_view text) {
  if (text.empty() || (!held_.empty() && text.find_first_not_of(" \r\n") == std::string_view::npos)) return;
  flush();
  classifier_.feed(text);
}

void Records::flush() {
  if (!is_in_order_ && !held_.empty() && held_.front().time > held_.back().time) std::ranges::reverse(held_);
  for (const Record& record : held_) feed(record);
  held_.clear();
  held_bytes_ = 0;
}

void Records::feed(const Record& record) {
  classifier_.feed(record.text, record.source);
  if (!record.text.ends_with('\n')) classifier_.feed("\n", record.source);
}

}  // namespace torchtriage::stored
