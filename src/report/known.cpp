#include "report/known.hpp"

#include <re2/re2.h>

#include "report/fingerprint.hpp"
#include "support/json.hpp"

namespace torchtriage {
namespace {

constexpr int kKnownFormat = 1;

Json empty_list() { return {{"format", kKnownFormat}, {"failures", Json::array()}}; }

Json load(const fs::path& file) {
  return read_users_file(file, [](const std::string& text) {
    if (text.find_first_not_of(" \r\n") == std::string::npos) return empty_list();
    Json list = Json::parse(text);
    require_format(list, kKnownFormat);
    if (list.contains("target") || !list.at("failures").is_array())
      throw UsageError("it is no list of known failures. Make one with: torchtriage known add FILE DIR");
    for (const Json& entry : list["failures"]) {
      const std::string fingerprint = read_known(entry).fingerprint;
      if (!RE2::FullMatch(fingerprint, "[0-9a-f]{12}")) throw UsageError("'" + fingerprint + "' is no fingerprint");
    }
    return list;
  });
}

/// In the order of the fingerprints, so that two branches seldom add at the same place.
void store(const fs::path& file, Json list) {
  std::vector<Json> entries = list["failures"];
  std::ranges::stable_sort(entries, {}, [](const Json& entry) { return text_field(entry, "fingerprint"); });
  list["failures"] = entries;
  write_file(fs::weakly_canonical(file), json_text(list));
}

auto has_fingerprint(const std::string& fingerprint) {
  return [fingerprint](const Json& entry) { return text_field(entry, "fingerprint") == fingerprint; };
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
  const Json list = load(file);
  KnownFailures known;
  for (const Json& entry : list["failures"]) known.push_back(read_known(entry));
  return known;
}

std::size_t add_known(const fs::path& file, const KnownFailures& entries) {
  Json list = fs::exists(file) ? load(file) : empty_list();
  Json& stored = list["failures"];
  const std::size_t before = stored.size();
  for (const KnownFailure& entry : entries) {
    if (std::none_of(stored.begin(), stored.end(), has_fingerprint(entry.fingerprint)))
      stored.push_back(known_json(entry));
  }
  store(file, list);
  return stored.size() - before;
}

std::size_t remove_known(const fs::path& file, const std::vector<std::string>& fingerprints) {
  Json list = load(file);
  std::vector<Json> entries = list["failures"];
  std::size_t removed = 0;
  for (const std::string& fingerprint : fingerprints) {
    const std::size_t count = std::erase_if(entries, has_fingerprint(fingerprint));
    if (count == 0) throw UsageError(file.string() + " does not list " + fingerprint);
    removed += count;
  }
  list["failures"] = entries;
  store(file, list);
  return removed;
}

const KnownFailure* find_known(const KnownFailures& known, std::string_view fingerprint) {
  const auto found = std::ranges::find(known, fingerprint, &KnownFailure::fingerprint);
  return found == known.end() ? nullptr : &*found;
}

const KnownFailure* find_known(const KnownFailures& known, const Finding& finding, const Target& target) {
  return find_known(known, fingerprint_of(finding, target));
}

KnownFailure entry_for(const Finding& finding, const Target& target) {
  if (finding.known) return *finding.known;
  KnownFailure entry{fingerprint_of(finding, target), std::string(name_of(finding.failure.kind)), finding.title};
  if (finding.repro && is_named_by_ops(finding)) entry.ops = finding.repro->ops;
  return entry;
}

void strike_seen(KnownFailures& entries, const Report& report) {
  for (const Finding& finding : report.findings) {
    std::erase_if(entries, [&, own = fingerprint_of(finding, report.target)](const KnownFailure& entry) {
      return entry.fingerprint == own || std::ranges::count(finding.also_known, entry.fingerprint) > 0;
    });
  }
}

}  // namespace torchtriage
