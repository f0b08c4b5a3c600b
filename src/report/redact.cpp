#include "report/redact.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>

#include <fmt/format.h>
#include <re2/re2.h>
#include <unistd.h>

#include "report/secret_names.hpp"
#include "report/secret_shapes.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

constexpr std::size_t kStretch = 10;

/// Whether this part of a text is no part of a longer word or number.
bool stands_alone(std::string_view text, std::size_t at, std::size_t size) {
  const auto in_word = [&](std::size_t i) {
    return i < text.size() && std::isalnum(static_cast<unsigned char>(text[i])) != 0;
  };
  // The letter of an escape, as in `\n`, is no part of the word after it.
  const bool after_escape = at >= 2 && text[at - 2] == '\\';
  return (at == 0 || !in_word(at - 1) || after_escape) && !in_word(at + size);
}

/// The runs of letters and digits.
std::vector<std::string_view> words_of(std::string_view text, std::size_t shortest) {
  std::vector<std::string_view> words;
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = ++end) {
    while (end < text.size() && std::isalnum(static_cast<unsigned char>(text[end])) != 0) ++end;
    if (end - begin >= shortest) words.push_back(text.substr(begin, end - begin));
  }
  return words;
}

std::vector<std::string_view> evident_secrets_in(std::string_view text) {
  std::vector<std::string_view> found = shaped_secrets_in(text);
  std::ranges::copy(named_secrets_in(text), std::back_inserter(found));
  return found;
}

/// The parts are views of the text. Those that touch become one.
std::vector<std::string_view> merged(std::vector<std::string_view> parts) {
  std::ranges::sort(parts, {}, [](std::string_view part) { return part.data(); });
  std::vector<std::string_view> result;
  for (const std::string_view part : parts) {
    if (result.empty() || part.begin() > result.back().end()) {
      result.push_back(part);
    } else {
      result.back() = {result.back().begin(), std::max(result.back().end(), part.end())};
    }
  }
  return result;
}

std::string without(std::string_view text, std::vector<std::string_view> secrets) {
  std::string result;
  const char* from = text.data();
  for (const std::string_view secret : merged(std::move(secrets))) {
    result.append(from, secret.data()).append("REDACTED");
    from = secret.data() + secret.size();
  }
  return result.append(from, text.data() + text.size());
}

std::string percent_encoded(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain = std::isalnum(byte) != 0 || std::string_view("-._~").find(c) != std::string_view::npos;
    result += plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return result;
}

/// Unlike replace_word, this also finds a name after an underscore. It spares attributes and calls, as in torch.max().
void replace_name(std::string& text, const std::string& name, const std::string& replacement) {
  // These identify nobody, and mean something else in a log.
  static const std::set<std::string> kCommon{"root",      "user", "admin", "ubuntu", "debian", "runner",
                                             "localhost", "test", "torch", "python", "build",  "main",
                                             "model",     "node", "cuda",  "cpu",    "gpu",    "triton"};
  // These are people's names and words of PyTorch too, so they count only in a path, an address or a setting.
  static const RE2 kAlsoCode(
      "max|min|adam|sam|ada|lin|len|dim|mean|sum|abs|exp|log|mul|sin|tan|pad|val|bias|dev|eager|"
      "linear|train|data|tensor|graph|aten|meta|grad|lars|ray");
  if (name.size() < 3 || kCommon.contains(name)) return;
  if (RE2::FullMatch(name, kAlsoCode)) {
    RE2::GlobalReplace(&text, RE2("(/|@|\\b(?i:user|host)(?:name)?[=: ]+)" + name + "($|[^\\w.(-])"),
                       "\\1" + replacement + "\\2");
    RE2::GlobalReplace(&text, RE2("\\b" + name + "@"), replacement + "@");
    return;
  }
  const RE2 pattern("(^|[^[:alnum:].]|\\\\[nt])" + RE2::QuoteMeta(name) + "($|[^[:alnum:](])", RE2::Latin1);
  // Twice, since two of them may share the character between them.
  for (int round = 0; round < 2; ++round) RE2::GlobalReplace(&text, pattern, "\\1" + replacement + "\\2");
}

/// The C library's lookup needs shared objects, which a static program cannot count on.
void add_account(Redactor::Identity& identity) {
  std::ifstream accounts("/etc/passwd");
  const RE2 ours("([^:]*):[^:]*:" + std::to_string(getuid()) + ":[^:]*:[^:]*:([^:]*):.*");
  for (std::string line, name, home; std::getline(accounts, line);) {
    if (!RE2::FullMatch(line, ours, &name, &home)) continue;
    identity.users.push_back(name);
    identity.homes.push_back(home);
  }
}

}  // namespace

Redactor::Redactor(Identity identity, const std::map<std::string, std::string>& environment)
    : identity_(std::move(identity)) {
  learn(environment);
  for (std::string& home : identity_.homes) home.erase(home.find_last_not_of('/') + 1);
  std::erase_if(identity_.homes, [](const std::string& home) { return !home.starts_with('/') || home == "/tmp"; });
  std::ranges::sort(identity_.homes, std::greater<>());
}

Redactor Redactor::for_this_machine(const std::map<std::string, std::string>& environment) {
  Identity identity;
  add_account(identity);
  std::array<char, 256> host{};
  if (gethostname(host.data(), host.size() - 1) == 0) identity.hosts.emplace_back(host.data());
  for (const auto& [name, value] : environment) {
    if (name == "HOME") identity.homes.push_back(value);
    if (name == "USER" || name == "LOGNAME") identity.users.push_back(value);
    if (name == "HOSTNAME" || name == "SLURM_SUBMIT_HOST") identity.hosts.push_back(value);
  }
  return {std::move(identity), environment};
}

void Redactor::learn(const std::map<std::string, std::string>& environment) {
  for (const auto& [name, value] : environment) {
    if (is_secret_setting(name, value)) add_secret(value);
    learn(value);
  }
}

void Redactor::learn(const std::vector<std::string>& command) {
  learn(join(command, " "));
  // Only here is it known where a value with spaces or quotes ends.
  for (std::size_t i = 0; i < command.size(); ++i) {
    const std::string_view word = command[i];
    const std::string_view name = word.substr(0, word.find('='));
    if (name.find(' ') != std::string_view::npos) continue;
    const bool takes_next = name == word && word.starts_with('-') && i + 1 < command.size();
    const std::string_view value = takes_next ? command[i + 1] : word.substr(std::min(word.size(), name.size() + 1));
    if (!value.starts_with("--") && is_secret_setting(name, value)) add_secret(value);
  }
}

void Redactor::learn(std::string_view text) {
  for (const std::string_view secret : evident_secrets_in(text)) add_secret(secret);
}

void Redactor::add_secret(std::string_view secret) {
  static const RE2 kLetters("[A-Z]?[a-z]+|[A-Z]+");
  if (secret.size() < kShortestPassword || secrets_.contains(secret)) return;
  // Also as a string literal and a URL would hold it.
  const std::string escaped = replace_all(replace_all(secret, "\\", "\\\\"), "\n", "\\n");
  secrets_.insert({std::string(secret), replace_all(escaped, "\"", "\\\""), replace_all(escaped, "'", "\\'"),
                   percent_encoded(secret)});
  for (const std::string_view word : words_of(secret, kStretch)) {
    if (RE2::FullMatch(std::string(word), kLetters) && word.size() < 2 * kStretch) continue;
    for (std::size_t at = 0; at + kStretch <= word.size(); ++at) stretches_.emplace(word.substr(at, kStretch));
  }
}

std::vector<std::string_view> Redactor::known_secrets_in(std::string_view text) const {
  std::vector<std::string_view> found;
  for (const std::string_view secret : secrets_) {
    const std::string_view head = secret.substr(0, kShortestSecret);
    for (std::size_t at = text.find(head); at != std::string_view::npos; at = text.find(head, at + 1)) {
      // So few letters also turn up by chance within other words.
      if (secret.size() < kShortestSecret && !stands_alone(text, at, secret.size())) continue;
      const std::string_view rest = text.substr(at);
      const auto size = static_cast<std::size_t>(std::ranges::mismatch(secret, rest).in1 - secret.begin());
      // A message may have been cut to length in the middle of it.
      if (size == secret.size() || rest.substr(size - 1, 4).find("...") != std::string_view::npos)
        found.push_back(rest.substr(0, size));
    }
  }
  if (stretches_.empty()) return merged(std::move(found));
  for (const std::string_view word : words_of(text, kStretch)) {
    for (std::size_t at = 0; at + kStretch <= word.size(); ++at) {
      if (stretches_.contains(word.substr(at, kStretch))) found.push_back(word.substr(at, kStretch));
    }
  }
  return merged(std::move(found));
}

std::string Redactor::word_by_word(std::string_view text, const std::vector<std::string_view>& secrets) const {
  constexpr std::size_t kShortestWord = 4;
  std::vector<std::string_view> found = known_secrets_in(text);
  for (const std::string_view secret : secrets) {
    for (const std::string_view word : words_of(secret, kShortestWord)) {
      for (std::size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1))
        found.push_back(text.substr(at, word.size()));
    }
  }
  return (*this)(without(text, std::move(found)));
}

std::string Redactor::operator()(std::string_view text) const {
  static const RE2 kAnyHome(R"(/(?:home|Users)/[\w.@-]+)", RE2::Latin1);
  static const RE2 kCache(R"(/torchinductor_[\w.-]+)", RE2::Latin1);
  std::vector<std::string_view> secrets = evident_secrets_in(text);
  std::ranges::copy(known_secrets_in(text), std::back_inserter(secrets));
  std::string result = without(text, std::move(secrets));
  for (const std::string& home : identity_.homes)
    RE2::GlobalReplace(&result, RE2(RE2::QuoteMeta(home) + R"(($|[^\w-]))", RE2::Latin1), R"(~\1)");
  RE2::GlobalReplace(&result, kAnyHome, "~");
  RE2::GlobalReplace(&result, kCache, "/torchinductor_USER");
  for (const std::string& host : identity_.hosts) {
    replace_name(result, host, "HOST");
    replace_name(result, host.substr(0, host.find('.')), "HOST");
  }
  for (const std::string& user : identity_.users) replace_name(result, user, "USER");
  return result;
}

}  // namespace torchtriage
