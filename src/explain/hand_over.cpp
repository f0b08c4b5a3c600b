#include "explain/hand_over.hpp"

#include <algorithm>
#include <array>
#include <functional>

#include <fmt/format.h>
#include <re2/re2.h>

#include "classify/traits.hpp"
#include "explain/releases.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

/// The header's comments, and what follows them.
std::pair<std::string, std::string> split_header(const std::string& repro) {
  std::size_t end = 0;
  while (repro.compare(end, 1, "#") == 0 && repro.find('\n', end) != std::string::npos) end = repro.find('\n', end) + 1;
  return {repro.substr(0, end), repro.substr(end)};
}

/// What makes the script a check, which must stay as it is.
bool is_scaffolding(std::string_view line) {
  static const RE2 kWords(
      R"(^\s*(?:import|from|assert)\b|assert_close|manual_seed|signal\.|torch\.compile|\.export\(|_sdp_(choice|priority))");
  return RE2::PartialMatch({line.data(), line.size()}, kWords);
}

struct Variation {
  const char* pattern;
  std::string (*change)(const std::string& found);
};

std::string nothing(const std::string& /*found*/) { return ""; }

const std::array kVariations{
    Variation{R"((, \w+=[\w."-]+)[,)])", nothing},
    Variation{R"((\btorch\.(?:b?float16|float64|u?int\d+|complex\d+))\b)",
              [](const std::string& found) {
                return std::string(mentions(found, "torch.int32") || found.find("int") == std::string::npos
                                       ? "torch.float32"
                                       : "torch.int32");
              }},
    Variation{R"([(\[ =](\d{1,6})[,)\]])",
              [](const std::string& found) { return std::to_string(std::stoi(found) + 1); }},
    Variation{R"( (\*) )", [](const std::string& /*found*/) { return std::string("/"); }},
    Variation{R"((?:\b\w{1,2}|[)\]])(\.\w+\([^()]*\)))", nothing}};

/// What is compiled may be a lambda or a call, with brackets and commas of its own.
std::string compiled_with(std::string code, const std::string& argument) {
  constexpr std::string_view kCall = "torch.compile(";
  const std::size_t begin = code.find(kCall);
  if (begin == std::string::npos) return code;
  std::size_t end = begin + kCall.size();
  for (int depth = 1; end < code.size(); ++end) {
    depth += static_cast<int>(code[end] == '(') - static_cast<int>(code[end] == ')');
    if (depth == 0) break;
  }
  std::string call = code.substr(begin, end - begin);
  RE2::Replace(&call, ", " + RE2::QuoteMeta(argument.substr(0, argument.find('='))) + "=[^,()]*", "");
  return code.replace(begin, end - begin, call + (call == kCall ? "" : ", ") + argument);
}

}  // namespace

std::string as_a_test(const std::string& repro, const std::string& name) {
  static const RE2 kOpening(R"((?:import |from |os\.environ\[).*|)");
  const auto [header, code] = split_header(repro);
  std::string opening;
  std::string body;
  for (const std::string_view line : lines_of(code)) {
    if (body.empty() && RE2::FullMatch({line.data(), line.size()}, kOpening)) {
      opening.append(line).append("\n");
    } else if (!line.empty() || !body.ends_with("\n\n")) {
      body.append(line.empty() ? "" : "    ").append(line).append("\n");
    }
  }
  opening.erase(opening.find_last_not_of('\n') + 1);
  return fmt::format("{0}{1}\n\n\ndef test_{2}():\n{3}\n\nif __name__ == \"__main__\":\n    test_{2}()\n", header,
                     opening, name, body);
}

std::vector<std::string> neighbours_of(const std::string& repro, const std::vector<std::string>& workarounds) {
  static const RE2 kArgument(R"(torch\.compile\(\.\.\., (.*)\))");
  constexpr std::size_t kMostOfAKind = 6;
  const std::string code = split_header(repro).second;
  std::vector<std::string> neighbours;
  for (const Variation& variation : kVariations) {
    const RE2 pattern(variation.pattern);
    const std::size_t limit = neighbours.size() + kMostOfAKind;
    for (const std::string_view line : lines_of(code)) {
      re2::StringPiece found;
      for (re2::StringPiece rest(line.data(), line.size());
           !is_scaffolding(line) && neighbours.size() < limit && RE2::PartialMatch(rest, pattern, &found);
           rest.remove_prefix(found.data() + found.size() - rest.data())) {
        neighbours.push_back(
            std::string(code).replace(found.data() - code.data(), found.size(), variation.change(std::string(found))));
      }
    }
  }
  for (const std::string& workaround : workarounds) {
    std::string text = code;
    if (std::string argument; RE2::FullMatch(workaround, kArgument, &argument)) {
      text = compiled_with(code, argument);
    } else if (workaround.starts_with("without ")) {
      text = replace_all(code, workaround.substr(workaround.find(' ') + 1) + "\n", "");
    } else {
      RE2::Replace(&text, "(?m)^import torch\n",
                   "\\0import " + workaround.substr(0, workaround.find(".config.")) + ".config\n" + workaround + "\n");
    }
    if (text != code) neighbours.push_back(std::move(text));
  }
  return neighbours;
}

Repro with_hand_over(Lab& lab, Bench& bench, const OutputFolder& folder, const Finding& finding) {
  Repro repro = finding.repro.value();
  const Criterion criterion = stored_criterion(finding, folder.name());
  Script test = bench.repro();
  test.text = as_a_test(test.text, std::string(name_of(finding.failure.kind)));
  // A fallback only leaves a warning, and so would never fail a test.
  std::optional<Verifier> check;
  if (finding.failure.fatal || finding.failure.difference || traits_of(finding.failure).sign == Sign::cost)
    check.emplace(lab, test, criterion, kReproLimit);

  Script passing = bench.repro();
  for (const std::string& text : neighbours_of(passing.text, finding.explanation.value_or(Explanation{}).workarounds)) {
    passing.text = "# The nearest program to repro.py that was found to pass.\n" + text;
    if (bench.outcome(passing) != "passes") continue;
    if (Verifier(lab, passing, {criterion.symptom}, kReproLimit).finish(runs_for(finding)).verdict != Verdict::passes)
      continue;
    repro.passing = folder.write_beside(repro.python, "repro_passing.py", passing.text);
    break;
  }
  if (check && is_seen(check->finish(runs_for(finding)).verified, true))
    repro.test = folder.write_beside(repro.python, "test_repro.py", test.text);
  return repro;
}

}  // namespace torchtriage
