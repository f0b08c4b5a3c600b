#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lab/lab.hpp"

namespace torchtriage {

/// Bytes of a file.
struct Span {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// A statement or a call in a Python file.
struct Piece {
  /// As Python's `ast` names it.
  std::string kind;
  /// What it defines, assigns to or calls. Of an import, all its text.
  std::string name;
  /// The classes and functions around it, outermost first.
  std::vector<std::string> scope;
  int first_line = 0;
  int last_line = 0;
  Span span;
  /// What it assigns, returns or tests.
  std::optional<Span> value;
  std::map<std::string, Span> keywords;
};

struct Splice {
  fs::path file;
  Span span;
  std::string text;
};
using Splices = std::vector<Splice>;

/// A Python file as it is on disk, comments and line ends and all.
struct PythonFile {
  fs::path path;
  std::string text;
  /// Each after those around it.
  std::vector<Piece> pieces;

  [[nodiscard]] std::string text_of(Span span) const { return text.substr(span.begin, span.end - span.begin); }
  /// The innermost that holds the line, or null.
  [[nodiscard]] const Piece* statement_at(int line) const;
  [[nodiscard]] const Piece* function_at(int line) const;

  /// Whether lines can be put before it: nothing else stands on its first line, and it is no `elif`.
  [[nodiscard]] bool stands_alone(const Piece& piece) const;
  /// These add whole lines, indented as the piece is.
  [[nodiscard]] Splice before(const Piece& piece, const std::string& lines) const;
  [[nodiscard]] Splice after(const Piece& piece, const std::string& lines) const;
  /// Adds lines below the file's first imports, after an import of torch if it has none.
  [[nodiscard]] Splices below_imports(const std::string& lines) const;
};

/// The folder that the job ran in. Nothing here writes to it.
class Project {
 public:
  Project(Lab& lab, fs::path folder) : lab_(lab), folder_(std::move(folder)) {}

  /// Null unless it is Python. It may be a library's.
  const PythonFile* read(const std::string& name);
  /// The same, but null for a file that a patch in the folder cannot change.
  const PythonFile* own(const std::string& name);
  /// The file's name in a patch.
  [[nodiscard]] std::string name_of(const fs::path& file) const;

  /// The new text of each file.
  [[nodiscard]] std::map<fs::path, std::string> with(Splices edits) const;
  /// For `patch -p1`. Throws std::runtime_error.
  std::string patch(const Splices& edits);

 private:
  RunResult ask(const std::vector<std::string>& words);

  Lab& lab_;
  fs::path folder_;
  std::map<fs::path, std::optional<PythonFile>> files_;
};

}  // namespace torchtriage
