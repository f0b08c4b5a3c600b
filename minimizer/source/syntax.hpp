#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace torchtriage {

using NodeId = int;
inline constexpr NodeId kNoNode = -1;

/// A node of Python's `ast`. Besides its types there are "decorator", "annotation" and a dict's "pair".
struct Node {
  std::string type;
  /// The field of the parent that holds it, such as "body" or "args".
  std::string field;
  NodeId parent = kNoNode;
  /// Bytes of the text.
  std::size_t begin = 0;
  std::size_t end = 0;
  int line = 0;
  /// The identifier of a name, attribute, definition, parameter or keyword, or the one that an import binds.
  std::string name;
  /// A name or attribute that is assigned to.
  bool stored = false;
  bool statement = false;
  std::vector<NodeId> children;
};

/// Python source as `ast.unparse` writes it, with its nodes in preorder. Node 0 is the module.
struct Syntax {
  std::string text;
  std::vector<Node> nodes;
  /// What it imports besides torch and the standard library, as "name==version".
  std::vector<std::string> packages;

  const Node& operator[](NodeId id) const { return nodes.at(static_cast<std::size_t>(id)); }

  [[nodiscard]] std::string text_of(NodeId id) const;
  [[nodiscard]] std::size_t column(NodeId id) const;

  [[nodiscard]] std::vector<NodeId> children(NodeId id, std::string_view field) const;
  [[nodiscard]] NodeId child(NodeId id, std::string_view field) const;
  /// The node and all below it that pass the test.
  [[nodiscard]] std::vector<NodeId> find(NodeId id, const std::function<bool(const Node&)>& test) const;
  [[nodiscard]] std::vector<NodeId> find(NodeId id, std::string_view type) const;
  [[nodiscard]] std::vector<NodeId> statements() const;
  /// Where a variable of this name is read or assigned below `scope`.
  [[nodiscard]] std::vector<NodeId> uses(NodeId scope, const std::string& name) const;

  [[nodiscard]] bool is(NodeId id, std::string_view type) const { return id != kNoNode && (*this)[id].type == type; }
  [[nodiscard]] bool contains(NodeId outer, NodeId inner) const;
  /// The node itself, if it is a statement.
  [[nodiscard]] NodeId statement_of(NodeId id) const;
  /// The nearest function, class or module around the node.
  [[nodiscard]] NodeId scope_of(NodeId id) const;
  /// What a call calls, as text. Empty for other nodes.
  [[nodiscard]] std::string callee(NodeId id) const;
};

}  // namespace torchtriage
