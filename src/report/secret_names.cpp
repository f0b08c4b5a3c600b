#include "report/secret_names.hpp"

#include <algorithm>
#include <cctype>
#include <string>

#include <re2/re2.h>

namespace torchtriage {
namespace {

/// How much a name says about its value. Models have tokens, keys and passes too.
enum class Hint { none, maybe, token, password, header };

/// How a value is given to a name.
enum class Link {
  /// `name value`
  space,
  /// `name = value`, where a bare word is a variable.
  assignment,
  /// `name=value` or `name: value`
  pair,
  /// `name="value"`, in any of these ways.
  quoted,
  /// `--name value`, or an environment variable.
  setting,
};

bool matches(std::string_view text, const RE2& pattern) {
  return RE2::PartialMatch(re2::StringPiece(text.data(), text.size()), pattern);
}

bool is_variable(std::string_view name) {
  static const RE2 kCapitals("^[A-Z][A-Z0-9_]*$");
  return matches(name, kCapitals);
}

Hint hint_of(std::string_view name) {
  static const RE2 kAny("(?i)token|secret|pass|pwd?$|cred|key|auth|cookie|sig|session|pat$|dsn|webhook|sas$|api$");
  static const RE2 kHarmless(
      R"((?i)(?:(?:^|[^a-z])(?:pad|eos|bos|unk|sep|cls|mask|special|start|end|stop|next|last|image|per)[_-]?token)"
      R"(|(?:cache|hash|sort|primary|public|dispatch|graph|config)[_-]?key|[_.-](?:file|path|dir|sock|name|type|size))"
      R"(|^(?:old)?pwd|tokens|tokenizer\w*|author\w?|session_id|signature_\w+)$)");
  static const RE2 kHeader("(?i)(?:authorization|cookie)$");
  static const RE2 kPassword(
      R"((?i)(?:pass(?:word|wd|phrase)|secrets?|credentials?|(?:api|access|secret|private|account|auth|master|)"
      R"(license|signing|encryption|subscription)[_.-]?key|(?:api|access|auth|refresh|session|security|bearer|hf|)"
      R"(hub)[_.-]?token|(?:^|[_.-])(?:pwd|creds)|(?:^|(?:db|user|smtp|ssh)[_.-]?|--)(?:pass|pw))(?:[_-]?\d+)?$)");
  static const RE2 kToken(R"((?i)(?:token|(?:^|[_.-])(?:pat|auth|dsn|webhook))(?:[_-]?\d+)?$)");
  static const RE2 kInVariable(
      R"((?:^|_)(?:KEY|PASS|PW|PAT|AUTH|DSN|WEBHOOK|COOKIE)(?:_|$)|(?:TOKEN|SECRET|PASSWORD)_)");
  if (!matches(name, kAny) || matches(name, kHarmless)) return Hint::none;
  if (matches(name, kHeader)) return Hint::header;
  // A bare `pass` is the compiler's, as in "backward pass: failed".
  if (name != "pass" && matches(name, kPassword)) return Hint::password;
  if (matches(name, kToken) || (is_variable(name) && matches(name, kInVariable))) return Hint::token;
  return Hint::maybe;
}

/// Unlike a word, a name, a number or a hash of Inductor's.
bool is_jumble(std::string_view value, std::size_t shortest) {
  static const RE2 kMixed(R"(\d[A-Za-z]+\d|[A-Za-z]\d+[A-Za-z]+[\d+/=]|(?:[a-z][A-Z]+[a-z]?[A-Z\d].*){2})",
                          RE2::Latin1);
  static const RE2 kOrdinary(R"(^(?:[a-z2-7]{51,52}|0x[[:xdigit:]]{1,16}|(?:[a-z]+\d*_)+[a-z\d]*)$|\s|^[/~.]+\w+/)",
                             RE2::Latin1);
  return value.size() >= shortest && matches(value, kMixed) && !matches(value, kOrdinary);
}

bool is_secret(std::string_view name, Hint hint, Link link, std::string_view value) {
  constexpr std::size_t kLong = 16;
  static const RE2 kPlaceholder(
      R"(^(?:\$[A-Z_]+|\$[{(].*|\{[\w.]*\}|<[\w |/-]*>|\[[A-Z]+\]|%s|[*.x]+|(?:b?f|[iubc])\d+\w*\[.*|Sym\(.*|REDACTED\W*|(?i:none|null|true|false|disabled))$)",
      RE2::Latin1);
  static const RE2 kCode(R"(^(?:[A-Za-z_][A-Za-z_.]*[(\[]|[a-z_]+(?:\.[a-z_]+)+$|[(\[{]))", RE2::Latin1);
  static const RE2 kWords(R"(^[a-z_./-]+$|^\d+$)", RE2::Latin1);
  const bool is_password = hint == Hint::password || hint == Hint::header;
  if (value.size() <
          (is_password && (link == Link::quoted || link == Link::setting) ? kShortestPassword : kShortestSecret) ||
      matches(value, kPlaceholder))
    return false;
  if (link == Link::setting)
    return hint != Hint::maybe || (name.ends_with("key") && !matches(value, kWords)) || is_jumble(value, kLong);
  if (link == Link::quoted) return hint != Hint::maybe || is_jumble(value, kLong);
  if (matches(value, kCode)) return false;
  if (link != Link::pair || hint == Hint::maybe) return is_jumble(value, is_password ? kShortestSecret : kLong);
  if (!is_password) return is_variable(name) || is_jumble(value, kShortestSecret);
  // In `password=password` and `api_key=my_key` the value is a variable.
  const bool named_alike = value.find('_') != std::string_view::npos && hint_of(value) != Hint::none;
  return value != name && !(named_alike && matches(value, kWords));
}

/// Up to the closing quote, or else the end of the line. Within another string, the quote is an escaped one.
std::string_view quoted_value(std::string_view rest, std::string_view quote) {
  std::size_t end = 0;
  while (end < rest.size() && !rest.substr(end).starts_with(quote) && (rest[end] != '\n' || quote.size() == 3))
    end += rest[end] == '\\' ? 2U : 1U;
  return rest.substr(0, end);
}

std::string_view first_group(std::string_view text, const RE2& pattern) {
  re2::StringPiece rest(text.data(), text.size());
  re2::StringPiece value;
  return RE2::Consume(&rest, pattern, &value) ? std::string_view(value.data(), value.size()) : text.substr(0, 0);
}

std::string_view bare_value(std::string_view rest, Hint hint, bool in_query) {
  // A header has a scheme, which is no secret, or is a list.
  static const RE2 kHeader(R"((?:[A-Za-z][\w-]{2,19} +)??((?:[^\s"'\\`]+[,;] )*[^\s"'\\`]{10,}))", RE2::Latin1);
  static const RE2 kScheme(
      R"((?i:bearer|basic|token|digest|negotiate|api-?key|aws4\S+) +((?:[^\s"'`]+, )*[^\s"'\\`]+))", RE2::Latin1);
  static const RE2 kParameter(R"(([^\s"'\\`&#<>]*))", RE2::Latin1);
  static const RE2 kWord(R"(([^\s"'\\`,;&()<>\[\]{}]*[(\[]?))", RE2::Latin1);
  // A password can hold any sign, but those at its end belong to the text around it.
  static const RE2 kPassword(R"(([^\s"'`]*?)(?:[,;.)\]}]*(?:[\s"'`]|\\[nrt"']|</|$)))", RE2::Latin1);
  if (in_query) return first_group(rest, kParameter);
  if (hint != Hint::header) return first_group(rest, hint == Hint::password ? kPassword : kWord);
  const std::string_view credential = first_group(rest, kScheme);
  return credential.empty() ? first_group(rest, kHeader) : credential;
}

bool in_name(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-' || c == '.'; }

/// The secret that follows a name, or nothing.
std::string_view value_after(std::string_view name, Hint hint, bool in_query, std::string_view text) {
  static const RE2 kLink(
      R"re(((?:\\*["']\]?)?(?:: ?(?:str|bytes))?[ \t]*(?:=>|:=|[=:]|%3D)[ \t]*|\\*["'],\s*|>|(?: is)?[ \t]+))re"
      R"re((?:[bBrRuUf]{0,2}("""|'''|\\*["']))?)re",
      RE2::Latin1);
  re2::StringPiece after(text.data(), text.size());
  std::string sign;
  std::string quote;
  if (!RE2::Consume(&after, kLink, &sign, &quote)) return {};
  const std::string_view rest(after.data(), after.size());
  const bool option = name.starts_with("--");
  const bool gives = sign.find_first_of("=:%>") != std::string::npos;
  // Two strings in a row are a name and its value in a command or in os.environ.get(), but not in a list of names.
  const bool listed = sign.find(',') != std::string::npos && is_variable(name) && !quote.empty();
  const Link link = option                  ? Link::setting
                    : !gives                ? Link::space
                    : !quote.empty()        ? Link::quoted
                    : sign.ends_with(" = ") ? Link::assignment
                                            : Link::pair;
  const std::string_view value =
      quote.empty() ? bare_value(rest, option ? Hint::password : hint, in_query) : quoted_value(rest, quote);
  if (option && value.starts_with("--")) return {};
  return is_secret(name, hint, listed && !is_variable(value) ? Link::quoted : link, value) ? value : std::string_view();
}

}  // namespace

bool is_secret_setting(std::string_view name, std::string_view value) {
  static const RE2 kPlace(R"(^(?:~|\.{0,2})(?:/[\w.-]+)+\.\w{1,5}$|^https?://[\w.-]+/?$)", RE2::Latin1);
  const Hint hint = hint_of(name);
  return hint != Hint::none && !matches(value, kPlace) && is_secret(name, hint, Link::setting, value);
}

std::vector<std::string_view> named_secrets_in(std::string_view text) {
  std::vector<std::string_view> found;
  for (std::size_t at = 0; at < text.size();) {
    const auto length = std::ranges::find_if_not(text.substr(at), in_name) - text.substr(at).begin();
    const std::string_view name = text.substr(at, static_cast<std::size_t>(length));
    const bool in_query = at > 0 && (text[at - 1] == '?' || text[at - 1] == '&');
    at += std::max<std::size_t>(name.size(), 1);
    const Hint hint = name.size() < 2 ? Hint::none : hint_of(name);
    if (hint == Hint::none) continue;
    const std::string_view secret = value_after(name, hint, in_query, text.substr(at));
    if (secret.empty()) continue;
    found.push_back(secret);
    at = static_cast<std::size_t>(secret.data() + secret.size() - text.data());
  }
  return found;
}

}  // namespace torchtriage
