#include "report/privacy.hpp"

#include <algorithm>
#include <set>

#include <re2/re2.h>

#include "support/text.hpp"

namespace torchtriage {
namespace {

/// Of code. Nearly every finished repro is shorter.
constexpr std::size_t kMostLines = 60;
/// A few such numbers are the edge case that the bug needs. More are a sample of a tensor.
constexpr std::size_t kMostMeasurements = 8;

std::vector<std::string> code_of(std::string_view repro) {
  static const RE2 kNoCode(R"(\s*(?:#.*)?)", RE2::Latin1);
  std::vector<std::string> lines;
  for (const std::string_view line : lines_of(repro)) {
    if (!RE2::FullMatch(std::string(line), kNoCode)) lines.emplace_back(line);
  }
  return lines;
}

/// The distinct numbers with three or more digits that stand in lists.
std::size_t count_measurements(const std::string& code) {
  static const RE2 kList(R"(\[([-+\d\s.,e]+)\])", RE2::Latin1);
  static const RE2 kNumber(R"(([1-9]\.?\d\.?\d[\d.]*))", RE2::Latin1);
  static const RE2 kRound(R"([1-9][0.]*)");
  std::set<std::string> numbers;
  re2::StringPiece rest(code);
  for (re2::StringPiece list; RE2::FindAndConsume(&rest, kList, &list);) {
    for (std::string number; RE2::FindAndConsume(&list, kNumber, &number);) {
      if (!RE2::FullMatch(number, kRound)) numbers.insert(number);
    }
  }
  return numbers.size();
}

bool is_from_source(const Finding& finding) { return finding.repro && !is_graph_form(finding.repro->form); }

}  // namespace

std::vector<std::string> data_strings_in(const Finding& finding, std::string_view repro) {
  // In these lines a string is part of the program: a message, a schema, a formula or a setting.
  static const RE2 kProgram(
      R"(^\s*(?:raise|assert)\b|Error\(|\bwarn\w*\(|library|Library|\.(?:define|impl)\(|_op\(|einsum|rearrange|os\.environ|config\.|asm)",
      RE2::Latin1);
  static const RE2 kString(R"re("((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)')re", RE2::Latin1);
  // What the search puts in place of words and numbers, and escapes.
  static const RE2 kMadeUp(R"(\\.|\b[xX1]+\b|\xc3\xa9|REDACTED|\b(?:CPU|CUDA|Tensor|Meta|Autograd|True|False|None)\w*)",
                           RE2::Latin1);
  // Prose, a name, an address, a date or a long number, or text that is not ASCII.
  static const RE2 kRecord(
      R"([A-Za-z]{2,},? [A-Za-z]{2,}|\b[A-Z][a-z]{2,}\b|\w@\w|\d{5}|\d+[-/.]\d+[-/.]\d\d|[\x80-\xff])", RE2::Latin1);
  std::vector<std::string> strings;
  // A graph's values are tensors and numbers.
  if (!is_from_source(finding)) return strings;
  for (const std::string& line : code_of(repro)) {
    if (RE2::PartialMatch(line, kProgram)) continue;
    re2::StringPiece rest(line);
    for (std::string first, second; RE2::FindAndConsume(&rest, kString, &first, &second);) {
      std::string own = first + second;
      RE2::GlobalReplace(&own, kMadeUp, "_");
      if (RE2::PartialMatch(own, kRecord)) strings.push_back(first + second);
    }
  }
  return strings;
}

std::string why_private(const Finding& finding, std::string_view repro) {
  const std::vector<std::string> code = code_of(repro);
  if (code.empty()) return "";
  if (is_from_source(finding) && !finding.unfinished.empty())
    return "its search was not finished, so it is still your source and data";
  if (code.size() > kMostLines) return "it holds much of your program";
  if (!data_strings_in(finding, repro).empty()) return "it holds text that may be your data";
  if (count_measurements(join(code, "\n")) > kMostMeasurements) return "it holds numbers that may be your data";
  return "";
}

}  // namespace torchtriage
