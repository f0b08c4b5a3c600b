#include "unblock/project.hpp"

#include <algorithm>

#include <re2/re2.h>

#include "support/json.hpp"

namespace torchtriage {
namespace {

Span span_of(const nlohmann::json& pair) { return {pair.at(0), pair.at(1)}; }

Piece piece_of(const nlohmann::json& json) {
  Piece piece{json.at("kind"),     json.at("name"),     json.at("scope"),
              json.at("lines")[0], json.at("lines")[1], span_of(json.at("span"))};
  if (!json.at("value").is_null()) piece.value = span_of(json["value"]);
  for (const auto& [name, value] : json.at("keywords").items()) piece.keywords[name] = span_of(value);
  return piece;
}

template <class Test>
const Piece* innermost(const std::vector<Piece>& pieces, int line, const Test& test) {
  return last_of(pieces,
                 [&](const Piece& one) { return one.first_line <= line && line <= one.last_line && test(one); });
}

std::size_t line_start(const std::string& text, std::size_t at) {
  const std::size_t start = at == 0 ? 0 : text.rfind('\n', at - 1) + 1;
  return start == 0 && text.starts_with("\xEF\xBB\xBF") ? 3 : start;
}

std::string as_lines(const PythonFile& file, const Piece& like, const std::string& lines) {
  const std::string indent = file.text_of({line_start(file.text, like.span.begin), like.span.begin});
  const char* end = file.text.find("\r\n") == std::string::npos ? "\n" : "\r\n";
  std::string text;
  for (const std::string_view line : lines_of(lines)) text.append(indent).append(line).append(end);
  return text;
}

}  // namespace

const Piece* PythonFile::statement_at(int line) const {
  return innermost(pieces, line, [](const Piece& one) { return one.kind != "Call"; });
}

const Piece* PythonFile::function_at(int line) const {
  return innermost(pieces, line, [](const Piece& one) { return one.kind == "FunctionDef"; });
}

bool PythonFile::stands_alone(const Piece& piece) const {
  return text.find_first_not_of(" \t", line_start(text, piece.span.begin)) == piece.span.begin &&
         !text_of(piece.span).starts_with("elif ");
}

Splice PythonFile::before(const Piece& piece, const std::string& lines) const {
  const std::size_t at = line_start(text, piece.span.begin);
  return {path, {at, at}, as_lines(*this, piece, lines)};
}

Splice PythonFile::after(const Piece& piece, const std::string& lines) const {
  const std::size_t end = text.find('\n', piece.span.end);
  if (end == std::string::npos) return {path, {text.size(), text.size()}, "\n" + as_lines(*this, piece, lines)};
  return {path, {end + 1, end + 1}, as_lines(*this, piece, lines)};
}

Splices PythonFile::below_imports(const std::string& lines) const {
  static const RE2 kBindsTorch(R"(import (?:.*, )?torch(?:\.[\w.]+)?(?:,.*)?)");
  const Piece* last = nullptr;
  bool has_torch = false;
  for (const Piece& piece : pieces) {
    if (piece.kind == "Call" || piece.span.begin != line_start(text, piece.span.begin)) continue;
    // A script may set variables between its imports, which PyTorch has to find when it is imported.
    if (!piece.kind.starts_with("Import") && has_torch) break;
    if (!piece.kind.starts_with("Import")) continue;
    last = &piece;
    has_torch = has_torch || RE2::FullMatch(piece.name, kBindsTorch);
  }
  const std::string all = (has_torch ? "" : "import torch\n") + lines;
  if (all.empty() || pieces.empty()) return {};
  return {last != nullptr ? after(*last, all) : before(pieces[0], all)};
}

RunResult Project::ask(const std::vector<std::string>& words) {
  std::string line =
      shell_quote(lab_.interpreter().python) + " -c 'from torchtriage_agent.editing import main; main()'";
  for (const std::string& word : words) line += " " + shell_quote(word);
  return run_to_end(lab_, ShellRun{lab_.new_folder("edit"), line + " 2>/dev/null", std::chrono::minutes(1)});
}

const PythonFile* Project::read(const std::string& name) {
  std::error_code error;
  const fs::path path = fs::canonical(folder_ / name, error);
  if (error || path.extension() != ".py") return nullptr;
  const auto [entry, is_new] = files_.try_emplace(path);
  if (const auto outline = is_new ? parse_answer(ask({"outline", path}).output) : nlohmann::json();
      outline.is_array()) {
    PythonFile& file = entry->second.emplace(PythonFile{path, read_file(path)});
    for (const auto& piece : outline) file.pieces.push_back(piece_of(piece));
  }
  return entry->second ? &*entry->second : nullptr;
}

const PythonFile* Project::own(const std::string& name) {
  const std::string within = name_of(folder_ / name);
  return within.empty() || within.starts_with("../") || within.find("-packages/") != std::string::npos ? nullptr
                                                                                                       : read(name);
}

std::string Project::name_of(const fs::path& file) const {
  std::error_code error;
  return fs::relative(file, folder_, error);
}

std::map<fs::path, std::string> Project::with(Splices edits) const {
  // From the end, so that the places of the others stay as they are.
  std::ranges::stable_sort(edits, {}, [](const Splice& edit) { return std::pair(edit.span.begin, edit.span.end); });
  std::map<fs::path, std::string> texts;
  for (auto edit = edits.rbegin(); edit != edits.rend(); ++edit) {
    std::string& text = texts.try_emplace(edit->file, files_.at(edit->file).value().text).first->second;
    text.replace(edit->span.begin, edit->span.end - edit->span.begin, edit->text);
  }
  return texts;
}

std::string Project::patch(const Splices& edits) {
  std::string patch;
  for (const auto& [file, text] : with(edits)) {
    const fs::path copy = lab_.new_folder("patched") / "new";
    write_file(copy, text);
    const RunResult run = ask({"diff", file, copy, name_of(file)});
    if (!run.passed()) throw std::runtime_error("cannot write the patch of " + file.string());
    patch += run.output;
  }
  return patch;
}

}  // namespace torchtriage
