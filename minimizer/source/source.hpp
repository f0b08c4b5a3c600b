#pragma once

#include <map>
#include <memory>
#include <set>

#include "minimizer/source/syntax.hpp"

namespace torchtriage {

/// New text for some nodes. Empty text removes a statement, or an item from a list. A statement's text starts at the
/// left margin. Of two nested patches the outer one counts.
using Patch = std::map<NodeId, std::string>;

/// A Python program: patches against a fixed tree, so that any number of them can be tried together.
struct Source {
  std::shared_ptr<const Syntax> base;
  Patch patch;
  /// Data files beside it: their paths by name.
  std::map<std::string, std::string> files;

  [[nodiscard]] std::string text() const;
  bool operator==(const Source& other) const { return files == other.files && text() == other.text(); }
};

/// The text of one node with the patch applied, at the left margin.
std::string patched(const Syntax& syntax, NodeId id, const Patch& patch);

/// The texts of statements, one under the other, indented by `depth` levels.
std::string joined_blocks(const Syntax& syntax, const std::vector<NodeId>& statements, const Patch& patch = {},
                          std::size_t depth = 0);

/// What an uncompiled run of a program showed, by node.
struct Observation {
  std::set<NodeId> ran;
  /// Expressions that stand in for the node's last value, plainest first. A loop's target has its last item.
  std::map<NodeId, std::vector<std::string>> values;
  /// The loops that were still going when the run was stopped, and how many rounds they had begun.
  std::map<NodeId, int> unfinished_loops;
  /// For a call of a function of the program: that function. A module's is its `forward`.
  std::map<NodeId, NodeId> callees;
  /// For a name that stands for a function or class of a library: its name, and source that defines it.
  std::map<NodeId, std::pair<std::string, std::string>> library;
};

/// What the source passes need Python for.
class SourceTools {
 public:
  virtual ~SourceTools() = default;

  /// Null if the text is not Python.
  virtual std::shared_ptr<const Syntax> parse(const std::string& text) = 0;
  /// For a source without patches.
  virtual Observation observe(const Source& source) = 0;
  /// The lines of a judged source that its failure passed through. The one where it happened is last.
  virtual std::vector<int> failing_lines(const Source& source) = 0;
};

}  // namespace torchtriage
