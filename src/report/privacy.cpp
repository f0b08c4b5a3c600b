#include "report/privacy.hpp"

#include <algorithm>
#include <set>

#include <re2/re2.h>

#include "support/files.hpp"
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

const RE2& string_literal() {
  static const RE2 kString(R"re("((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)')re", RE2::Latin1);
  return kString;
}

/// The quoted strings in a line that read like a record of the user's.
std::vector<std::string> records_in(std::string_view line) {
  // What the search puts in place of words and numbers, and escapes.
  static const RE2 kMadeUp(R"(\\.|\b[xX1]+\b|\xc3\xa9|REDACTED|\b(?:CPU|CUDA|Tensor|Meta|Autograd|True|False|None)\w*)",
                           RE2::Latin1);
  // Prose, a name, an address, a date or a long number, or text that is not ASCII.
  static const RE2 kRecord(
      R"([A-Za-z]{2,},? [A-Za-z]{2,}|\b[A-Z][a-z]{2,}\b|\w@\w|\d{5}|\d+[-/.]\d+[-/.]\d\d|[\x80-\xff])", RE2::Latin1);
  std::vector<std::string> strings;
  re2::StringPiece rest(line.data(), line.size());
  for (std::string first, second; RE2::FindAndConsume(&rest, string_literal(), &first, &second);) {
    std::string own = first + second;
    RE2::GlobalReplace(&own, kMadeUp, "_");
    if (RE2::PartialMatch(own, kRecord)) strings.push_back(first + second);
  }
  return strings;
}

std::vector<std::string> data_strings_in(std::string_view source) {
  // In these lines a string is part of the program: a message, a schema, a formula, an attribute or a setting.
  static const RE2 kProgram(
      R"(^\s*(?:raise\b|torch\._)|Error\(|\bwarn\w*\(|\b[lL]ibrary\b|\.(?:define|impl)\(|_op\(|einsum|rearrange|)"
      R"(os\.environ|config\.\w+ = |_asm\w*\(|\basm\b|[gs]etattr\(|hasattr\(|record_function\()",
      RE2::Latin1);
  static const RE2 kAssertMessage(R"re(^(\s*assert\b.*), f?(?:"[^"]*"|'[^']*')$)re", RE2::Latin1);
  std::vector<std::string> strings;
  for (std::string line : code_of(source)) {
    RE2::Replace(&line, kAssertMessage, R"(\1)");
    std::string bare = line;
    RE2::GlobalReplace(&bare, string_literal(), "");
    if (!RE2::PartialMatch(bare, kProgram)) std::ranges::move(records_in(line), std::back_inserter(strings));
  }
  return strings;
}

/// The strings of a script that are data, and the contents of its smaller files.
std::vector<std::string> data_of(const Script& script) {
  constexpr std::uintmax_t kLargestFile = 16U << 20U;
  std::vector<std::string> data = data_strings_in(script.text);
  for (const auto& [name, file] : script.files) {
    std::error_code error;
    if (fs::file_size(file, error) <= kLargestFile && !error) data.push_back(read_file(file));
  }
  return data;
}

}  // namespace

Finding with_data_noted(Finding finding, const std::string& form, const Script& step) {
  const std::string told = finding.failure.message + "\n" + finding.failure.evidence;
  const std::vector<std::string> data = is_graph_form(form) ? data_strings_in(step.text) : data_of(step);
  const auto note = [&](const std::string& text) {
    if (std::ranges::count(finding.quoted_data, text) == 0) finding.quoted_data.push_back(text);
  };
  for (const std::string& whole : data) {
    if (!whole.empty() && told.find(whole) != std::string::npos) note(whole);
  }
  // A message may quote one field of a record.
  for (const std::string_view line : lines_of(told)) {
    for (const std::string& part : records_in(line)) {
      if (std::ranges::any_of(data, [&](const std::string& whole) { return whole.find(part) != std::string::npos; }))
        note(part);
    }
  }
  if (!finding.quoted_data.empty()) finding.title = without_data({{}, {}}, finding, "")(finding.title);
  return finding;
}

std::string without_records(std::string line) {
  for (const std::string& data : data_strings_in(line)) line = replace_all(line, data, "...");
  return line;
}

Redactor without_data(Redactor redact, const Finding& finding, std::string_view repro) {
  for (const std::string& data : finding.quoted_data) redact.add_secret(data);
  for (const std::string& data : data_strings_in(repro)) redact.add_secret(data);
  if (finding.repro) return redact;
  // Only a search tells which of the strings that an error quotes came from the user's data.
  for (const std::string& data : records_in(finding.failure.message)) redact.add_secret(data);
  return redact;
}

std::string why_private(const Finding& finding, std::string_view repro) {
  const std::vector<std::string> code = code_of(repro);
  if (code.empty()) return "";
  if (is_from_source(finding) && !finding.unfinished.empty())
    return "its search was not finished, so it is still your source and data";
  if (code.size() > kMostLines) return "it holds much of your program";
  if (!data_strings_in(repro).empty()) return "it holds text that may be your data";
  if (count_measurements(join(code, "\n")) > kMostMeasurements) return "it holds numbers that may be your data";
  return "";
}

}  // namespace torchtriage
