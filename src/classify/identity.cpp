#include "classify/identity.hpp"

#include <algorithm>

#include "classify/rules.hpp"
#include "classify/text.hpp"
#include "classify/wording.hpp"

namespace torchtriage {
namespace {

using namespace classification;

constexpr std::string_view kUnread = "some reports were not read";

/// What stands for a dotted name. Only the language's own words and the names of called methods say what a line does.
std::string_view shape_of_name(std::string_view name, bool called) {
  static const Pattern keyword(
      "^(and|as|assert|async|await|del|elif|else|for|from|if|import|in|is|lambda|not|or|raise|return|while|with|yield|"
      "None|True|False)$");
  static const Pattern builtin(
      "^(abs|all|any|bool|dict|float|getattr|hasattr|id|int|isinstance|iter|len|list|max|min|next|open|print|range|"
      "repr|round|set|setattr|sorted|str|sum|tuple|type|zip)$");
  if (keyword.found_in(name) || (called && builtin.found_in(name))) return name;
  const size_t dot = name.rfind('.');
  // What `self.name(x)` calls is most often a layer, which is a variable like any other.
  if (!called || dot == std::string_view::npos || name.substr(0, dot) == "self") return "_";
  return name.substr(dot);
}

std::string shape_of(std::string code) {
  static const Pattern string_or_comment(R"re(\b[bfrBFR]{1,2}(?:"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?)|)re"
                                         R"re("(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|(#).*)re");
  static const Pattern number(R"((?:\b\d|\B\.\d)[\d_.]*(?:[eE][-+]?\d+)?\w*)");
  static const Pattern name(R"(\.?[A-Za-z_\x80-\xFF][\w.\x80-\xFF]*)");
  static const Pattern signed_number(R"(([-(\[,=<>:*/+])-(0))");
  static const Pattern numbers("0(?:,0)+");
  static const Pattern comment_mark("\"#");
  // A string becomes a quote, and a comment nothing.
  string_or_comment.replace_all(code, "\"\\1");
  comment_mark.replace_all(code, "");
  number.replace_all(code, "0");
  std::string shape;
  std::string_view rest = code;
  for (auto found = name.match(rest); !found.empty(); found = name.match(rest)) {
    const size_t start = found[0].data() - rest.data();
    shape += rest.substr(0, start);
    rest.remove_prefix(start + found[0].size());
    shape += shape_of_name(found[0], rest.starts_with('('));
  }
  shape += rest;
  std::erase(shape, ' ');
  signed_number.replace_all(shape, "\\1\\2");
  numbers.replace_all(shape, "0");
  return shape;
}

/// Dynamo names the rest of a function, after a graph break, for the line at which it resumes.
std::string plain_function(std::string name) {
  static const Pattern resumed(R"(^(?:torch_dynamo_resume_in_)+(.*?)(?:_at_\d+)+$)");
  resumed.replace_all(name, "\\1");
  return name;
}

/// Every model has these methods, so only their file tells them apart.
std::string with_file(const std::string& function, std::string_view file) {
  // A cell's number changes as others are added to its notebook.
  file = file.substr(0, file.starts_with("In[") ? 0 : file.find(":In["));
  const bool has_lasting_name = !file.empty() && !file.starts_with('<') && !rules().generated_file.found_in(file);
  if (!has_lasting_name || (function != "forward" && function != "__call__")) return function;
  return std::string(file.substr(file.rfind('/') + 1)) + " " + function;
}

/// The function that a message about the recompile limit names, and its file.
std::pair<std::string, std::string> recompiled_function(std::string_view message) {
  static const Pattern named(R"(hit config.*; function: '([^']+)'(?: \(([^()]+):\d+\))?)");
  const auto found = named.match(message);
  if (found.empty()) return {};
  return {plain_function(std::string(found[1])), std::string(found[2])};
}

bool is_mended_in_place(const Failure& failure) {
  if (rules().missing_support.found_in(failure.message)) return false;
  const bool untraceable = rules().untraceable_type.found_in(failure.exception);
  switch (failure.kind) {
    case FailureClass::unsupported_python:
      return true;
    case FailureClass::export_error:
      return untraceable;
    case FailureClass::fallback:
    case FailureClass::mutation_fallback:
      return untraceable || failure.exception.empty();
    default:
      return false;
  }
}

}  // namespace

std::string spot_of(const SourceLine& line) {
  if (line.function.empty() && line.code.empty()) return "";
  return with_file(plain_function(line.function), line.file) + ": " + shape_of(line.code);
}

bool is_same_failure(const Failure& one, const Failure& other) {
  const auto repeats = [](const Failure& vague, const Failure& exact) {
    return (vague.spot.empty() || vague.spot == exact.spot) &&
           (vague.detail == exact.detail || (vague.detail.empty() && vague.spot.empty()));
  };
  return one.signature == other.signature && (repeats(one, other) || repeats(other, one));
}

bool fits_title(const Failure& failure, std::string_view title) {
  const auto agree = [](const std::string& a, const std::string& b) { return a.empty() || b.empty() || a == b; };
  return agree(detail_of(title, title), detail_of(failure.message, failure.message)) &&
         agree(recompiled_function(title).first, recompiled_function(failure.message).first);
}

bool stands_for_unread(const Failure& failure) {
  return failure.kind == FailureClass::unknown && failure.signature.ends_with(kUnread);
}

bool may_be_a_wrong_value(const Failure& failure) {
  return failure.kind == FailureClass::wrong_result ||
         std::ranges::count(later_classes(failure), FailureClass::wrong_result) > 0;
}

std::vector<FailureClass> later_classes(const Failure& failure) {
  // It was the program's own error until the program was seen to pass uncompiled.
  if (failure.kind == FailureClass::runtime_error && failure.signature.starts_with(name_of(FailureClass::user_error)))
    return {FailureClass::wrong_result};
  if (failure.kind == FailureClass::dynamo_error) return {FailureClass::user_error};
  // A program may notice a wrong result in any way, and not only by an assertion.
  if (failure.kind == FailureClass::unknown) return {FailureClass::wrong_result};
  if (failure.kind != FailureClass::user_error) return {};
  if (failure.exception == "AssertionError") return {FailureClass::wrong_result};
  return {FailureClass::wrong_result, FailureClass::runtime_error};
}

namespace classification {

std::string detail_of(std::string_view summary, std::string_view message) {
  for (const CauseRule& rule : rules().causes) {
    auto found = rule.summary.match(summary);
    if (!found.empty() && rule.line.is_set()) found = rule.line.match(message);
    if (found.empty()) continue;
    const auto words = std::find_if(found.begin() + 1, found.end(), [](auto group) { return !group.empty(); });
    if (words == found.end()) continue;
    if (rule.kinds.empty()) return std::string(*words);
    for (const auto& [pattern, kind] : rule.kinds) {
      if (pattern.found_in(*words)) return kind;
    }
  }
  return "";
}

void place(Failure& failure, const std::optional<SourceLine>& line) {
  const auto [function, file] = recompiled_function(failure.message);
  failure.spot = with_file(function, file);
  if (!failure.spot.empty() || !line) return;
  if (is_mended_in_place(failure)) failure.spot = spot_of(*line);
  // Without the function, so that the tests which fail one kind of assertion stay one failure until they are examined.
  if (failure.kind == FailureClass::user_error) failure.spot = shape_of(line->code);
}

Failure unread_reports() {
  Failure failure{.fatal = false};
  failure.message = failure.evidence = "The log holds more distinct errors or warnings than can be read at once";
  failure.next_step = "Mend the failures that are listed, or split the job, and run it again.";
  sign(failure, "", std::string(kUnread));
  return failure;
}

}  // namespace classification
}  // namespace torchtriage
