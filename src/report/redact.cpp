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

/// How the name of a secret ends. A `key` is one only in a variable or with a word like `api` before it.
const std::string kSecretName =
    "(?:token|secrets?|pass(?:word|wd|phrase)|credentials?|(?:api|access|secret|private)[_-]?key|"
    "(?:\\b|_)(?:pass|pat|auth|cookie|dsn|webhook))";

bool is_secret_variable(const std::string& name) {
  static const RE2 kName("(?i)(?:" + kSecretName + "|(?:\\b|_)key)(?:_|$)");
  return RE2::PartialMatch(name, kName);
}

/// The values that a text gives to names of secrets, as views of it.
std::vector<std::string_view> named_secrets_in(std::string_view text) {
  static const RE2 kGiven(
      R"re((?P<name>--[\w-]+|\w+)(?P<link>(?:\\?["']\]?)?(?: ?[=:] ?| ))(?P<quote>\\?["'])?(?P<value>[^\s"'\\`,;&()<>\[\]{}]+)(?P<call>\(?))re",
      RE2::Latin1);
  static const RE2 kName("(?i)" + kSecretName + "$");
  static const RE2 kPassword("(?i)pass(word|wd|phrase)$|secret$|key$");
  std::vector<std::string_view> found;
  re2::StringPiece rest(text.data(), text.size());
  re2::StringPiece value;
  for (std::string name, link, quote, call; RE2::FindAndConsume(&rest, kGiven, &name, &link, &quote, &value, &call);) {
    const bool option = name.starts_with("--");
    const bool variable = link == "=" && RE2::FullMatch(name, "[A-Z0-9_]+") && is_secret_variable(name);
    // In `token = embed(x)`, `pad_token=eos` and `bad token index` nothing is secret.
    const bool keyword =
        link != " " && call.empty() &&
        (!quote.empty() ||
         (link != " = " && (RE2::PartialMatch(name, kPassword) || RE2::PartialMatch(value, R"(\d\w*[a-z]\w*\d)"))));
    if (value.size() >= kShortestSecret && value[0] != '$' &&
        (variable || (RE2::PartialMatch(name, kName) && (option || keyword)))) {
      found.emplace_back(value.data(), value.size());
    } else {
      // The value may be the name of the next one.
      rest = {value.data(), static_cast<std::size_t>(text.data() + text.size() - value.data())};
    }
  }
  return found;
}

/// Only where they stand: the same word can be harmless elsewhere.
std::string without_named_secrets(std::string_view text) {
  std::string result;
  const char* from = text.data();
  for (const std::string_view secret : named_secrets_in(text)) {
    result.append(from, secret.data()).append("REDACTED");
    from = secret.data() + secret.size();
  }
  return result.append(from, text.data() + text.size());
}

/// A message may have been cut to length in the middle of it.
std::string without_secret(std::string text, const std::string& secret) {
  constexpr std::size_t kLongestPart = 256;
  text = replace_all(text, secret, "REDACTED");
  if (text.find(secret.substr(0, kShortestSecret)) == std::string::npos) return text;
  for (std::size_t size = std::min(secret.size() - 1, kLongestPart); size >= kShortestSecret; --size)
    text = replace_all(text, secret.substr(0, size) + "...", "REDACTED...");
  return text;
}

/// Unlike replace_word, this also finds a name after an underscore. It spares attributes and calls, as in torch.max().
void replace_name(std::string& text, const std::string& name, const std::string& replacement) {
  // These identify nobody, and mean something else in a log.
  static const std::set<std::string> kCommon{"root",      "user", "admin", "ubuntu", "debian", "runner",
                                             "localhost", "test", "torch", "python", "build",  "main",
                                             "model",     "node", "cuda",  "cpu",    "gpu"};
  if (name.size() < 3 || kCommon.contains(name)) return;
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
    if (is_secret_variable(name)) add_secret(value);
  }
}

void Redactor::learn(std::string_view command) {
  for (const std::string_view secret : named_secrets_in(command)) add_secret(std::string(secret));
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
  for (const std::string& secret : secrets_) result = without_secret(std::move(result), secret);
  RE2::GlobalReplace(&result, kShapes, "REDACTED");
  RE2::GlobalReplace(&result, kCredentials, R"(\1\3REDACTED\2)");
  result = without_named_secrets(result);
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
