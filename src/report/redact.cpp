#include "report/redact.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <set>

#include <re2/re2.h>
#include <unistd.h>

#include "support/text.hpp"

namespace torchtriage {
namespace {

constexpr std::size_t kShortestSecret = 6;

/// Its second group is the value of something with a secret's name. The first is its quotation mark, if any.
const RE2& named_secret() {
  static const RE2 kPattern(
      R"re((?i)(?:token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|secret|private|_)[_-]?key))re"
      R"re((?:\\?["']\]?)?(?: *[=:] *| +)(\\?["'])?([^\s"'\\`,;&()<>\[\]{}]+))re");
  return kPattern;
}

/// In `token = embed(x)` and `bad token: index` nothing is secret.
std::vector<std::string> named_secrets_in(std::string_view text) {
  static const RE2 kLikeAKey(R"([^.]*\d[^.]*(?:\.[^.]{8,})*\.?)");
  std::vector<std::string> found;
  re2::StringPiece rest(text.data(), text.size());
  for (std::string quote, value; RE2::FindAndConsume(&rest, named_secret(), &quote, &value);) {
    if (value.size() >= kShortestSecret && (!quote.empty() || RE2::FullMatch(value, kLikeAKey))) found.push_back(value);
  }
  return found;
}

/// Unlike replace_word, this also finds a name after an underscore or a dot, as in torchinductor_NAME.
void replace_name(std::string& text, const std::string& name, const std::string& replacement) {
  // These identify nobody, and mean something else in a log.
  static const std::set<std::string> kCommon{"root", "user",  "admin",  "ubuntu", "debian", "runner", "localhost",
                                             "test", "torch", "python", "build",  "main",   "model",  "node"};
  if (name.size() < 3 || kCommon.contains(name)) return;
  const RE2 pattern("(^|[^[:alnum:]]|\\\\[nt])" + RE2::QuoteMeta(name) + "($|[^[:alnum:]])", RE2::Latin1);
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
  static const RE2 kName(
      "(?i)(^|_)(TOKEN|SECRETS?|PASS(WORD|WD|PHRASE)?|CREDENTIALS?|(API|ACCESS)?KEY|PAT|AUTH|COOKIE|DSN|WEBHOOK)"
      "(_|$)|(TOKEN|PASSWORD|SECRET)$");
  for (const auto& [name, value] : environment) {
    if (RE2::PartialMatch(name, kName)) add_secret(value);
  }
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

void Redactor::learn(std::string_view command) {
  static const RE2 kGiven(R"((?i)(?:--|\b)[\w-]*(?:token|secret|password|key)[= ]["']?([^\s"'$][^\s"']*))");
  re2::StringPiece rest(command.data(), command.size());
  for (std::string value; RE2::FindAndConsume(&rest, kGiven, &value);) add_secret(value);
}

void Redactor::add_secret(std::string secret) {
  if (secret.size() < kShortestSecret) return;
  secrets_.push_back(std::move(secret));
  std::ranges::stable_sort(secrets_, std::greater<>(), &std::string::size);
}

std::string Redactor::operator()(std::string_view text) const {
  static const RE2 kShapes(
      R"(\b(?:gh[pousr]_\w{20,}|github_pat_\w{20,}|hf_[[:alnum:]]{20,}|(?:sk|glpat|pypi|xox[a-z])-[\w-]{20,})"
      R"(|A[KS]IA[0-9A-Z]{16}|AIza[\w-]{35}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*))"
      R"(|-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|$))",
      RE2::Latin1);
  static const RE2 kCredentials(R"((://)[^\s/@"']+(@)|(\b(?:Bearer|Basic) )[\w.~+/=-]{16,})", RE2::Latin1);
  static const RE2 kAnyHome(R"(/(?:home|Users)/[\w.@-]+)", RE2::Latin1);
  static const RE2 kCache(R"(/torchinductor_[\w.-]+)", RE2::Latin1);
  std::string result(text);
  for (const std::string& secret : secrets_) result = replace_all(result, secret, "REDACTED");
  RE2::GlobalReplace(&result, kShapes, "REDACTED");
  RE2::GlobalReplace(&result, kCredentials, R"(\1\3REDACTED\2)");
  for (const std::string& secret : named_secrets_in(result)) result = replace_all(result, secret, "REDACTED");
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
