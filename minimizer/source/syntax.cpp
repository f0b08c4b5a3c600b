#include "minimizer/source/syntax.hpp"

#include <algorithm>

namespace torchtriage {

std::string Syntax::text_of(NodeId id) const {
  return text.substr((*this)[id].begin, (*this)[id].end - (*this)[id].begin);
}

std::size_t Syntax::column(NodeId id) const {
  const std::size_t begin = (*this)[id].begin;
  const std::size_t newline = begin == 0 ? std::string::npos : text.rfind('\n', begin - 1);
  return newline == std::string::npos ? begin : begin - newline - 1;
}

std::vector<NodeId> Syntax::children(NodeId id, std::string_view field) const {
  std::vector<NodeId> found;
  std::ranges::copy_if((*this)[id].children, std::back_inserter(found),
                       [&](NodeId child) { return (*this)[child].field == field; });
  return found;
}

NodeId Syntax::child(NodeId id, std::string_view field) const {
  const auto found = children(id, field);
  return found.empty() ? kNoNode : found[0];
}

std::vector<NodeId> Syntax::find(NodeId id, const std::function<bool(const Node&)>& test) const {
  std::vector<NodeId> found;
  for (NodeId next = id; next < std::ssize(nodes) && contains(id, next); ++next) {
    if (test((*this)[next])) found.push_back(next);
  }
  return found;
}

std::vector<NodeId> Syntax::find(NodeId id, std::string_view type) const {
  return find(id, [&](const Node& node) { return node.type == type; });
}

std::vector<NodeId> Syntax::statements() const {
  return find(0, [](const Node& node) { return node.statement; });
}

std::vector<NodeId> Syntax::uses(NodeId scope, const std::string& name) const {
  return find(scope, [&](const Node& node) { return node.type == "Name" && node.name == name; });
}

bool Syntax::contains(NodeId outer, NodeId inner) const {
  while (inner > outer) inner = (*this)[inner].parent;
  return inner == outer;
}

NodeId Syntax::statement_of(NodeId id) const {
  while (id != 0 && !(*this)[id].statement) id = (*this)[id].parent;
  return id;
}

NodeId Syntax::scope_of(NodeId id) const {
  do {
    id = (*this)[id].parent;
  } while (id > 0 && !is(id, "FunctionDef") && !is(id, "ClassDef"));
  return std::max(id, 0);
}

std::string Syntax::callee(NodeId id) const { return is(id, "Call") ? text_of(child(id, "func")) : ""; }

}  // namespace torchtriage
