#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

#include <fmt/format.h>

#include "minimizer/source/passes.hpp"

namespace torchtriage {
namespace {

bool is_letter(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0; }
bool is_digit(char c) { return std::isdigit(static_cast<unsigned char>(c)) != 0; }

/// A string literal, split at its quotes.
struct Literal {
  std::string opening;
  std::string body;
  std::string closing;

  [[nodiscard]] std::string with(const std::string& other) const { return opening + other + closing; }
};

std::optional<Literal> literal_at(const Syntax& syntax, NodeId id) {
  const std::string text = syntax.text_of(id);
  // The fixed parts of an f-string have no quotes of their own.
  if (syntax.is(syntax[id].parent, "JoinedStr")) return Literal{"", text, ""};
  const std::size_t quote = text.find_first_of("\"'");
  if (quote == std::string::npos) return std::nullopt;
  return Literal{text.substr(0, quote + 1), text.substr(quote + 1, text.size() - quote - 2),
                 text.substr(text.size() - 1)};
}

/// The name of an option, attribute, device or variable. Another would only cost a trial, or read worse.
bool is_part_of_an_interface(const Syntax& syntax, NodeId id, const std::string& body) {
  const NodeId statement = syntax.statement_of(id);
  if (syntax.is(statement, "Raise") || syntax.text_of(statement).starts_with("torch._")) return true;
  NodeId outer = syntax[id].parent;
  if (syntax.is(outer, "Subscript") && syntax.text_of(outer).starts_with("os.environ")) return true;
  if (body.starts_with("__") || body == "cpu" || body.starts_with("cuda")) return true;
  while (syntax.is(outer, "keyword") || syntax.is(outer, "pair") || syntax.is(outer, "Dict"))
    outer = syntax[outer].parent;
  const std::string callee = syntax.callee(outer);
  const bool of_torch =
      (callee.starts_with("torch.") || callee.starts_with("F.")) && callee.find('(') == std::string::npos;
  return of_torch || callee.ends_with("attr");
}

/// The same shape with other letters and digits, so that it still parses as the JSON, date or path that it was.
/// Escapes stay, and so do the words in `needed`.
std::string masked(const std::string& body, const std::set<std::string>& needed) {
  std::string result;
  for (std::size_t at = 0, size = 1; at < body.size(); at += size, size = 1) {
    const auto byte = static_cast<unsigned char>(body[at]);
    if (body[at] == '\\' && at + 1 < body.size()) {
      const char kind = body[at + 1];
      size = kind == 'x' ? 4 : kind == 'u' ? 6 : kind == 'U' ? 10 : 2;
      result += size == 2 ? body.substr(at, size) : "\\x01";
    } else if (is_letter(body[at])) {
      while (at + size < body.size() && (is_letter(body[at + size]) || body[at + size] == '_')) ++size;
      const std::string word = body.substr(at, size);
      result += needed.contains(word) ? word : std::string(size, 'x');
    } else if (byte >= 0x80) {
      // One for each character, whose first byte has both top bits set.
      if (byte >= 0xC0) result += "é";
    } else {
      result += is_digit(body[at]) ? '1' : body[at];
    }
  }
  return result;
}

void offer_strings(const Syntax& syntax, Patches& patches) {
  // Equal strings often have to stay equal, as the keys of a dict do, and different ones different.
  std::map<std::string, std::vector<std::pair<NodeId, Literal>>> by_body;
  std::set<std::string> needed{"true", "false", "null"};
  for (const NodeId id : syntax.find(0, "Constant")) {
    const auto literal = literal_at(syntax, id);
    if (!literal) continue;
    // What the program looks up in a record has to be there.
    if (syntax[id].field == "slice" || literal->body.size() < 2) needed.insert(literal->body);
    if (literal->body.size() > 1 && !is_part_of_an_interface(syntax, id, literal->body))
      by_body[literal->body].emplace_back(id, *literal);
  }
  Patches masks;
  char letter = 'a';
  for (const auto& [body, places] : by_body) {
    if (masked(body, {}) == body) continue;
    while (letter < 'z' && needed.contains({letter})) ++letter;
    std::string plain(1, letter < 'z' ? letter++ : letter);
    if (!places[0].second.opening.empty() && (body[0] == '{' || body[0] == '[')) plain = body[0] == '{' ? "{}" : "[]";
    const std::string mask = masked(body, needed);
    // A word that is needed is needed as it is.
    const bool is_word = std::ranges::all_of(body, [](char c) { return (c >= 'a' && c <= 'z') || c == '_'; });
    patches.emplace_back();
    if (!is_word && mask != body) masks.emplace_back();
    for (const auto& [id, literal] : places) {
      patches.back()[id] = literal.with(plain);
      if (!is_word && mask != body) masks.back()[id] = literal.with(mask);
    }
  }
  patches.insert(patches.end(), masks.begin(), masks.end());
}

/// The number rounded to one digit. Empty for one that says nothing about anybody: short, small, or near a power of
/// two.
std::string rounded(const std::string& text) {
  constexpr double kLargeInteger = 100'000;
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return "";
  std::string digits = text.substr(0, text.find('e'));
  std::erase(digits, '.');
  if (number == 0 || digits.find_last_not_of('0') < digits.find_first_not_of('0') + 2) return "";
  const double near = std::strtod(fmt::format("{:.0e}", std::min(number, 1e308)).c_str(), nullptr);
  if (!std::ranges::all_of(text, is_digit)) {
    const std::string result = fmt::format("{}", near);
    return result.find_first_of(".e") == std::string::npos ? result + ".0" : result;
  }
  const bool is_a_limit = std::abs(std::exp2(std::round(std::log2(number))) - number) <= 1;
  return number < kLargeInteger || is_a_limit ? "" : fmt::format("{:.0f}", near);
}

void offer_numbers(const Syntax& syntax, Patches& patches) {
  // One patch for a statement, since a list can hold hundreds.
  std::map<NodeId, Patch> by_statement;
  for (const NodeId id : syntax.find(0, "Constant")) {
    const std::string text = syntax.is(syntax[id].parent, "JoinedStr") ? "" : rounded(syntax.text_of(id));
    if (!text.empty()) by_statement[syntax.statement_of(id)][id] = text;
  }
  for (const auto& [statement, patch] : by_statement) patches.push_back(patch);
}

}  // namespace

Patches make_up_data(const Scene& scene) {
  Patches patches;
  offer_numbers(scene.syntax, patches);
  offer_strings(scene.syntax, patches);
  return patches;
}

}  // namespace torchtriage
