#include "report/known.hpp"

#include <unordered_set>

#include <re2/re2.h>

#include "classify/identity.hpp"
#include "report/fingerprint.hpp"
#include "report/locked_file.hpp"
#include "support/json.hpp"
#include "support/saved_text.hpp"

namespace torchtriage {
namespace {

constexpr int kKnownFormat = 1;

Json empty_list() { return {{"format", kKnownFormat}, {"failures", Json::array()}}; }

enum class Purpose { reading, rewriting };

Json load(const fs::path& file, Purpose purpose) {
  static const RE2 kFingerprint("[0-9a-f]{12}");
  return read_users_file(file, [&](const std::string& text) {
    const std::vector<std::string> lines = saved_lines(text);
    Json list = std::ranges::all_of(lines, says_nothing) ? empty_list() : parse_commented_json(lines);
    if (const std::string all = join(lines, "\n"); purpose == Purpose::rewriting && parse_answer(all).is_discarded() &&
                                                   all.find_first_not_of(" \t\n") != std::string::npos)
      throw UsageError("rewriting it would lose its comments. Move them into the entries' notes");
    if (list.contains("format") && !list["format"].is_number_integer())
      throw UsageError("its \"format\" must be a whole number, without quotes");
    require_format(list, kKnownFormat);
    if (list.contains("target") || !list.at("failures").is_array())
      throw UsageError("it is no list of known failures. Make one with: torchtriage known add FILE DIR");
    for (const Json& entry : list["failures"]) {
      const std::string fingerprint = read_known(entry).fingerprint;
      if (!RE2::FullMatch(fingerprint, kFingerprint)) throw UsageError("'" + fingerprint + "' is no fingerprint");
    }
    return list;
  });
}

/// In the order of the fingerprints, so that two branches seldom add at the same place.
void store(const LockedFile& file, Json list) {
  std::vector<Json> entries = list["failures"];
  std::ranges::stable_sort(entries, {}, [](const Json& entry) { return text_field(entry, "fingerprint"); });
  list["failures"] = entries;
  file.replace(json_text(list));
}

auto has_fingerprint(const std::string& fingerprint) {
  return [fingerprint](const Json& entry) { return text_field(entry, "fingerprint") == fingerprint; };
}

/// An entry need not give its class.
auto fits_class_of(const Finding& finding) {
  std::vector<std::string_view> names{"", name_of(finding.failure.kind)};
  for (const FailureClass kind : later_classes(finding.failure)) names.push_back(name_of(kind));
  return [names](const KnownFailure& entry) { return std::ranges::count(names, entry.kind) > 0; };
}

}  // namespace

Json known_json(const KnownFailure& entry) {
  Json json{{"fingerprint", entry.fingerprint}, {"class", entry.kind}, {"title", entry.title}};
  if (!entry.ops.empty()) json["ops"] = entry.ops;
  if (!entry.note.empty()) json["note"] = entry.note;
  return json;
}

KnownFailure read_known(const Json& entry) {
  return {entry.at("fingerprint"), text_field(entry, "class"), text_field(entry, "title"),
          entry.value("ops", std::vector<std::string>{}), text_field(entry, "note")};
}

KnownFailures read_known_file(const fs::path& file) {
  const Json list = load(file, Purpose::reading);
  KnownFailures known;
  for (const Json& entry : list["failures"]) known.push_back(read_known(entry));
  return known;
}

std::size_t add_known(const fs::path& file, const KnownFailures& entries) {
  const LockedFile locked(file);
  Json list = load(file, Purpose::rewriting);
  Json& stored = list["failures"];
  const std::size_t before = stored.size();
  std::unordered_set<std::string> listed;
  for (const Json& entry : stored) listed.insert(text_field(entry, "fingerprint"));
  for (const KnownFailure& entry : entries) {
    if (listed.insert(entry.fingerprint).second) stored.push_back(known_json(entry));
  }
  store(locked, list);
  return stored.size() - before;
}

std::size_t remove_known(const fs::path& file, const std::vector<std::string>& fingerprints) {
  if (!fs::exists(file)) throw UsageError("there is no file " + file.string());
  const LockedFile locked(file);
  Json list = load(file, Purpose::rewriting);
  std::vector<Json> entries = list["failures"];
  std::size_t removed = 0;
  for (const std::string& fingerprint : fingerprints) {
    const std::size_t count = std::erase_if(entries, has_fingerprint(fingerprint));
    if (count == 0) throw UsageError(file.string() + " does not list " + fingerprint);
    removed += count;
  }
  list["failures"] = entries;
  store(locked, list);
  return removed;
}

const KnownFailure* find_known(const KnownFailures& known, std::string_view fingerprint) {
  const auto found = std::ranges::find(known, fingerprint, &KnownFailure::fingerprint);
  return found == known.end() ? nullptr : &*found;
}

const KnownFailure* find_known(const KnownFailures& known, const Finding& finding, const Target& target) {
  if (known.empty() || !can_be_recognized(finding)) return nullptr;
  if (finding.keeps_fingerprint) {
    if (const KnownFailure* entry = find_known(known, finding.stored_fingerprint)) return entry;
  }
  if (const KnownFailure* entry = find_known(known, fresh_fingerprint_of(finding, target))) return entry;
  const KnownFailure* entry = find_known(known, former_fingerprint_of(finding, target));
  return entry != nullptr && fits_title(finding.failure, entry->title) ? entry : nullptr;
}

bool could_hold(const KnownFailures& known, const Finding& finding) {
  return std::ranges::any_of(known, fits_class_of(finding));
}

KnownFailure entry_for(const Finding& finding, const Target& target) {
  if (finding.known) return *finding.known;
  KnownFailure entry{fingerprint_of(finding, target), std::string(name_of(finding.failure.kind)), finding.title};
  if (has_verified_repro(finding) && is_named_by_ops(finding)) entry.ops = finding.repro->ops;
  return entry;
}

void strike_seen(KnownFailures& entries, const Report& report) {
  std::unordered_set<std::string> seen;
  for (const Finding& finding : report.findings) {
    seen.insert(fingerprint_of(finding, report.target));
    seen.insert(finding.also_known.begin(), finding.also_known.end());
    // An entry that an undecided failure may turn out to be is not one to drop.
    if (!finding.known && !finding.undecided.empty()) std::erase_if(entries, fits_class_of(finding));
  }
  std::erase_if(entries, [&](const KnownFailure& entry) { return seen.contains(entry.fingerprint); });
}

}  // namespace torchtriage
