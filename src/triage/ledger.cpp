#include "triage/ledger.hpp"

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <utility>

#include <re2/re2.h>
#include <unistd.h>

#include "report/console.hpp"
#include "report/secret_marks.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

/// Weights are rewritten at every step of a search, and reading them each time would take longer than the step.
constexpr std::uintmax_t kLargestRead = 1U << 20U;

bool is_text_of_ours(const fs::path& file) {
  static const std::set<fs::path> kExtensions{".json", ".md",  ".xml", ".log",  ".py",
                                              ".cpp",  ".ptx", ".txt", ".html", ".patch"};
  return kExtensions.contains(file.extension());
}

std::string digest_of(const fs::path& path) {
  if (fs::is_symlink(path)) return stable_hash("link to " + fs::read_symlink(path).string());
  if (fs::is_directory(path)) {
    std::string listing;
    for (const fs::path& entry : std::set<fs::path>(fs::directory_iterator(path), fs::directory_iterator()))
      listing += entry.filename().string() + "/" + digest_of(entry);
    return stable_hash(listing);
  }
  if (!fs::is_regular_file(path)) return "special";
  if (fs::file_size(path) <= kLargestRead || is_text_of_ours(path)) return stable_hash(read_file(path));
  return std::to_string(fs::file_size(path)) + "@" +
         std::to_string(fs::last_write_time(path).time_since_epoch().count());
}

bool is_there(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

void keep(const fs::path& path) {
  const auto named = [&](const std::string& mark) {
    return path.parent_path() / (path.stem().string() + mark + path.extension().string());
  };
  fs::path kept = named(".kept");
  for (int number = 2; is_there(kept); ++number) kept = named(".kept-" + std::to_string(number));
  fs::rename(path, kept);
  tell_of_kept_file(kept);
}

}  // namespace

Ledger::Ledger(fs::path folder) : folder_(std::move(folder)) {
  std::ifstream record(folder_ / kLedgerName);
  for (std::string digest, name; record >> digest >> std::quoted(name);) digests_[name].insert(digest);
}

Ledger::State Ledger::state_of(const fs::path& name) const {
  if (!is_there(folder_ / name)) return State::absent;
  const auto found = digests_.find(name);
  if (found == digests_.end()) return State::unrecorded;
  return found->second.contains(digest_of(folder_ / name)) ? State::as_written : State::edited;
}

void Ledger::write(const fs::path& name, std::string_view text) {
  const std::string digest = stable_hash(text);
  const State state = state_of(name);
  if ((state == State::edited || state == State::unrecorded) && digest_of(folder_ / name) != digest)
    keep(folder_ / name);
  append(name, digest);
  write_file(folder_ / name, text);
}

void Ledger::remove(const fs::path& name) {
  const State state = state_of(name);
  if (state == State::as_written) {
    remove_tree(folder_ / name);
  } else if (state != State::absent) {
    keep(folder_ / name);
  }
}

void Ledger::record(const fs::path& name) {
  if (is_there(folder_ / name)) append(name, digest_of(folder_ / name));
}

void Ledger::append(const fs::path& name, const std::string& digest) {
  if (!digests_[name].insert(digest).second) return;
  fs::create_directories(folder_);
  // If this fails, the file passes for the user's, which loses nothing.
  std::ofstream(folder_ / kLedgerName, std::ios::app) << digest << ' ' << std::quoted(name.string()) << '\n';
}

bool Ledger::holds_only_our_files(const fs::path& name) const {
  // These may have no record, since they are written once or grow as a program runs.
  static const std::set<fs::path> kUnrecorded{kLedgerName,       kSecretMarksName, "output.log",
                                              "collect_env.txt", "state",          "report.json"};
  return std::all_of(fs::directory_iterator(folder_ / name), fs::directory_iterator(), [&](const auto& entry) {
    const fs::path inner = name / entry.path().filename();
    const State state = state_of(inner);
    if (state != State::unrecorded) return state != State::edited;
    return kUnrecorded.contains(inner) || inner.extension() == ".partial" ||
           (entry.is_directory() && !entry.is_symlink() && holds_only_our_files(inner));
  });
}

void Ledger::remove_output_folder(const fs::path& folder) {
  if (!is_there(folder)) return;
  if (fs::is_directory(folder) && Ledger(folder).holds_only_our_files("")) return remove_tree(folder);
  keep(folder);
}

std::set<fs::path> kept_files(const fs::path& folder) {
  static const RE2 kKept(R"(\.kept(-\d+)?(\.|$))", RE2::Latin1);
  std::set<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    const bool kept = RE2::PartialMatch(name, kKept);
    if (kept) files.insert(entry->path());
    if (kept || name == "state") entry.disable_recursion_pending();
  }
  return files;
}

void tell_of_kept_file(const fs::path& kept) {
  Console console(stderr);
  // Below the live line, which is not ours to clear.
  if (isatty(STDERR_FILENO) == 1) console.print("");
  console.print("torchtriage: what may be your own work was in the way, and is now " + fs::proximate(kept).string());
}

}  // namespace torchtriage
