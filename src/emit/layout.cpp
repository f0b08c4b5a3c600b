#include "emit/layout.hpp"

#include <algorithm>
#include <set>

#include "support/text.hpp"

namespace torchtriage {
namespace {

constexpr std::size_t kIndent = 4;
constexpr std::size_t kWidth = 120;

std::string wrap(const std::string& line) {
  if (line.size() <= kWidth) return line;
  const std::string margin(line.find_first_not_of(' ') + kIndent, ' ');
  std::string text;
  std::size_t line_start = 0;
  std::size_t last_break = 0;
  int depth = 0;
  char quote = 0;
  bool escaped = false;
  for (const char c : line) {
    if (quote != 0) {
      if (c == quote && !escaped) quote = 0;
      escaped = c == '\\' && !escaped;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (c == ' ' && depth > 0 && text.back() == ',') {
      last_break = text.size();
    } else {
      depth += static_cast<int>(c == '(' || c == '[' || c == '{') - static_cast<int>(c == ')' || c == ']' || c == '}');
    }
    text += c;
    if (c == '\n') line_start = text.size();
    if (text.size() - line_start > kWidth && last_break > line_start) {
      text.replace(last_break, 1, "\n" + margin);
      line_start = last_break + 1;
    }
  }
  return text;
}

/// Several definitions for one name differ after a '#', and one for several names has a '|' between them.
bool is_wanted(const Definition& definition, const std::string& code) {
  const std::string names = replace_all(definition.name.substr(0, definition.name.find('#')), "|", "\n");
  return std::ranges::any_of(lines_of(names), [&](std::string_view name) { return mentions(code, name); });
}

}  // namespace

Lines indented(Lines lines, std::size_t levels) {
  for (std::string& line : lines) line.insert(0, levels * kIndent, ' ');
  return lines;
}

void append(Lines& lines, const Lines& more) { lines.insert(lines.end(), more.begin(), more.end()); }

std::string wrapped(const Lines& lines) {
  Lines result(lines.size());
  std::ranges::transform(lines, result.begin(), wrap);
  return join(result, "\n");
}

std::vector<Definition> definitions_for(std::string code, std::vector<Definition> all) {
  all.push_back({"F", "import torch.nn.functional as F"});
  all.push_back({"RUSAGE_THREAD", "from resource import RUSAGE_THREAD, getrusage"});
  all.push_back({"thread_time", "from time import thread_time"});
  for (const std::string module :
       {"io", "itertools", "math", "operator", "timeit", "torch._functorch.config", "torch._inductor.config",
        "torch.compiler.config", "torch.fx.experimental._config", "torch.utils.checkpoint"}) {
    all.push_back({module, "import " + module});
  }
  std::vector<bool> wanted(all.size());
  for (bool grew = true; grew;) {
    grew = false;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (wanted[i] || !is_wanted(all[i], code)) continue;
      wanted[i] = grew = true;
      if (!is_import(all[i])) code += "\n" + all[i].text;
    }
  }
  std::vector<Definition> used;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (wanted[i] && !all[i].text.empty()) used.push_back(all[i]);
  }
  return used;
}

bool is_import(const Definition& definition) {
  return definition.text.starts_with("import ") || definition.text.starts_with("from ");
}

std::string import_block(const std::vector<Definition>& used, const Lines& environment) {
  std::set<std::string> others;
  std::set<std::string> from_torch;
  std::set<std::string> of_torch{"import torch"};
  if (!environment.empty()) others.insert("import os");
  for (const Definition& definition : used) {
    if (definition.text.starts_with("import torch")) {
      of_torch.insert(definition.text);
    } else if (definition.text.starts_with("from torch")) {
      from_torch.insert(definition.text);
    } else if (is_import(definition)) {
      others.insert(definition.text);
    }
  }
  Lines lines(others.begin(), others.end());
  if (!others.empty()) lines.emplace_back();
  append(lines, environment);
  if (!environment.empty()) lines.emplace_back();
  lines.insert(lines.end(), of_torch.begin(), of_torch.end());
  for (const std::string& line : from_torch) {
    const std::size_t names = line.find(" import ") + std::string_view(" import ").size();
    if (lines.back().starts_with(line.substr(0, names))) {
      lines.back() += ", " + line.substr(names);
    } else {
      lines.push_back(line);
    }
  }
  return join(lines, "\n");
}

}  // namespace torchtriage
