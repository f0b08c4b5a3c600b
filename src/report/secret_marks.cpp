#include "report/secret_marks.hpp"

#include <algorithm>
#include <bitset>
#include <fstream>
#include <limits>
#include <tuple>

#include "report/secret_names.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

/// A quick hash of a secret's beginning, which says where its whole hash is worth taking; its length; that hash.
using Mark = std::tuple<std::uint16_t, std::size_t, std::string>;

std::uint16_t head_of(std::string_view text) {
  unsigned hash = 0;
  for (const char c : text.substr(0, kShortestSecret)) hash = hash * 251 + static_cast<unsigned char>(c);
  return static_cast<std::uint16_t>(hash);
}

std::set<Mark> read_marks(const fs::path& folder) {
  std::set<Mark> marks;
  std::ifstream file(folder / kSecretMarksName);
  for (Mark mark; file >> std::get<0>(mark) >> std::get<1>(mark) >> std::get<2>(mark);) marks.insert(mark);
  return marks;
}

/// All that later reports, repros and drafts are made from.
std::vector<fs::path> sources_in(const fs::path& folder) {
  std::vector<fs::path> files{folder / "report.json", folder / "output.log"};
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder / "state", error), end; !error && entry != end;
       entry.increment(error)) {
    if (!entry->path().extension().string().starts_with(".pt")) files.push_back(entry->path());
  }
  std::erase_if(files, [&](const fs::path& file) { return !fs::is_regular_file(file, error) || !std::ifstream(file); });
  return files;
}

}  // namespace

void mark_secrets(const fs::path& folder, const Redactor& redact) {
  if (!redact.knows_secrets()) return;
  std::set<Mark> marks = read_marks(folder);
  const std::size_t before = marks.size();
  for (const fs::path& file : sources_in(folder)) {
    const std::string text = read_file(file);
    const auto found = redact.known_secrets_in(text);
    for (const std::string_view secret : std::set(found.begin(), found.end()))
      marks.emplace(head_of(secret), secret.size(), stable_hash(secret));
  }
  if (marks.size() == before) return;
  std::string text;
  for (const auto& [head, size, hash] : marks)
    text += std::to_string(head) + " " + std::to_string(size) + " " + hash + "\n";
  write_file(folder / kSecretMarksName, text);
}

void recall_secrets(const fs::path& folder, Redactor& redact) {
  std::set<Mark> marks = read_marks(folder);
  if (marks.empty()) return;
  std::bitset<std::numeric_limits<std::uint16_t>::max() + 1> heads;
  std::set<std::size_t> head_sizes;
  for (const auto& [head, size, hash] : marks) {
    heads.set(head);
    head_sizes.insert(std::min(size, kShortestSecret));
  }
  for (const fs::path& file : sources_in(folder)) {
    const std::string text = read_file(file);
    for (std::string_view rest = text; !rest.empty() && !marks.empty(); rest.remove_prefix(1)) {
      if (std::ranges::none_of(head_sizes, [&](std::size_t size) { return heads[head_of(rest.substr(0, size))]; }))
        continue;
      std::erase_if(marks, [&](const Mark& mark) {
        const std::string_view secret = rest.substr(0, std::get<1>(mark));
        const bool found = std::get<0>(mark) == head_of(secret) && stable_hash(secret) == std::get<2>(mark);
        if (found) redact.add_secret(secret);
        return found;
      });
    }
  }
}

}  // namespace torchtriage
