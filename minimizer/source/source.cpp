#include "minimizer/source/source.hpp"

#include <algorithm>
#include <sstream>

namespace torchtriage {
namespace {

std::string with_margin(std::string text, std::size_t from, std::size_t to) {
  const std::string old_margin = "\n" + std::string(from, ' ');
  for (std::size_t at = 0; (at = text.find(old_margin, at)) != std::string::npos; ++at) {
    text.replace(at + 1, from, std::string(to, ' '));
  }
  return text;
}

void write(const Syntax& syntax, NodeId id, const Patch& patch, std::string& text) {
  const Node& node = syntax[id];
  if (const auto found = patch.find(id); found != patch.end()) {
    if (!node.statement) {
      text += found->second;
    } else if (syntax.text.compare(node.begin, 5, "elif ") == 0) {
      text += "else:" + with_margin("\n" + (found->second.empty() ? "pass" : found->second), 0, syntax.column(id) + 4);
    } else {
      text += found->second.empty() ? "pass" : with_margin(found->second, 0, syntax.column(id));
    }
    return;
  }
  std::size_t at = node.begin;
  for (const NodeId child : node.children) {
    text.append(syntax.text, at, syntax[child].begin - at);
    const std::size_t before = text.size();
    write(syntax, child, patch, text);
    at = syntax[child].end;
    if (text.size() == before && at < node.end && syntax.text.compare(at, 2, ", ") == 0) at += 2;
  }
  text.append(syntax.text, at, node.end - at);
}

std::size_t depth_of(const std::string& line) { return line.find_first_not_of(' '); }

bool opens_definition(const std::string& line) {
  const std::string_view code = std::string_view(line).substr(depth_of(line));
  return code.starts_with("def ") || code.starts_with("class ") || code.starts_with("async def ") ||
         code.starts_with('@');
}

/// Drops each `pass` that no block needs, and sets blank lines as a formatter would.
std::string tidy(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    if (depth_of(line) != std::string::npos) lines.push_back(line);
  }
  const auto is_import = [](const std::string& line) {
    return line.starts_with("import ") || line.starts_with("from ");
  };
  std::string result;
  std::string previous;
  bool in_definition = false;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const std::string& line = lines[i];
    const std::size_t depth = depth_of(line);
    const bool first = previous.empty() || depth_of(previous) < depth;
    const bool last = i + 1 == lines.size() || depth_of(lines[i + 1]) < depth;
    if (line.substr(depth) == "pass" && (depth == 0 || !first || !last)) continue;
    if (!first && previous[depth_of(previous)] != '@') {
      if (depth == 0 && (in_definition || opens_definition(line))) {
        result += "\n\n";
      } else if (opens_definition(line) || (is_import(previous) && (!is_import(line) || line == "import torch"))) {
        result += "\n";
      }
    }
    if (depth == 0) in_definition = opens_definition(line);
    result += line + "\n";
    previous = line;
  }
  return result;
}

}  // namespace

std::string Source::text() const { return tidy(patched(*base, 0, patch)); }

std::string patched(const Syntax& syntax, NodeId id, const Patch& patch) {
  std::string text;
  write(syntax, id, patch, text);
  return syntax[id].statement ? with_margin(text, syntax.column(id), 0) : text;
}

std::string joined_blocks(const Syntax& syntax, const std::vector<NodeId>& statements, const Patch& patch,
                          std::size_t depth) {
  std::string text;
  for (const NodeId id : statements) {
    // An `elif` is an `if` once it stands alone.
    const std::string block = patched(syntax, id, patch);
    text += "\n" + block.substr(block.starts_with("elif ") ? 2 : 0);
  }
  return text.empty() ? text : with_margin(text, 0, 4 * depth).substr(1);
}

}  // namespace torchtriage
