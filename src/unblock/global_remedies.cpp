// Remedies that change how everything is compiled. Of flags and of the arguments of torch.compile, only
// those under which the repro passes are tried on the job.

#include <algorithm>

#include <re2/re2.h>

#include "classify/traits.hpp"
#include "support/text.hpp"
#include "unblock/remedies.hpp"

namespace torchtriage {
namespace {

Remedies arguments_like(const Clues& clues, const RE2& pattern) {
  Remedies remedies;
  for (const std::string& workaround : clues.workarounds()) {
    std::string name;
    std::string value;
    if (!RE2::FullMatch(workaround, pattern, &name, &value)) continue;
    Splices edits = with_argument(clues, name, value, name == "mode");
    // Only Inductor takes these two.
    for (const char* own : {"mode", "options"}) {
      for (Splice& edit : name == "backend" ? with_argument(clues, own, "None", true) : Splices{})
        edits.push_back(std::move(edit));
    }
    if (!edits.empty()) remedies.push_back({"", workaround, std::move(edits)});
  }
  return remedies;
}

Splice one_more_argument(const PythonFile& file, const Piece& call, const std::string& argument) {
  const std::size_t end = file.text.find_last_not_of(" \t\r\n", call.span.end - 2) + 1;
  const char last = file.text[end - 1];
  return {file.path, {end, end}, (last == '(' ? "" : last == ',' ? " " : ", ") + argument};
}

}  // namespace

Splices with_argument(const Clues& clues, const std::string& name, const std::string& value, bool where_given) {
  static const RE2 kBareDecorator(R"((?m)^[ \t]*@torch\.compile()[ \t]*(?:#.*)?\r?$)", RE2::Latin1);
  Splices edits;
  for (const PythonFile* file : clues.files) {
    for (const Piece& call : file->pieces) {
      const auto given = call.keywords.find(name);
      const bool compiles =
          call.name == "torch.compile" || (call.name.ends_with(".compile") && given != call.keywords.end());
      if (call.kind != "Call" || !compiles) continue;
      if (given != call.keywords.end()) {
        if (file->text_of(given->second) != value) edits.push_back({file->path, given->second, value});
      } else if (!where_given) {
        edits.push_back(one_more_argument(*file, call, name + "=" + value));
      }
    }
    re2::StringPiece rest(file->text);
    for (re2::StringPiece end; !where_given && RE2::FindAndConsume(&rest, kBareDecorator, &end);) {
      const auto at = static_cast<std::size_t>(end.data() - file->text.data());
      edits.push_back({file->path, {at, at}, "(" + name + "=" + value + ")"});
    }
  }
  return edits;
}

Remedies export_without_dynamo(const Clues& clues) {
  Splices edits;
  for (const PythonFile* file : clues.files) {
    for (const Piece& call : file->pieces) {
      const auto strict = call.keywords.find("strict");
      if (call.kind != "Call" || (call.name != "export" && !call.name.ends_with("export.export"))) continue;
      if (strict != call.keywords.end()) {
        if (file->text_of(strict->second) != "False") edits.push_back({file->path, strict->second, "False"});
      } else if (traits_of(clues.finding.failure).stage == Stage::tracing) {
        // Dynamo failed, so this is one of the older releases, which are strict by default.
        edits.push_back(one_more_argument(*file, call, "strict=False"));
      }
    }
  }
  if (edits.empty() || !clues.is_of_an_export) return {};
  return {{"", "torch.export.export(..., strict=False)", std::move(edits)}};
}

Remedies drop_a_setting(const Clues& clues) {
  static const RE2 kSetting(R"re(without (?:torch\.[\w.]*(\.\w+) = |os\.environ\["(\w+)"\]).*)re");
  Remedies remedies;
  for (const std::string& workaround : clues.workarounds()) {
    std::string attribute;
    std::string variable;
    if (!RE2::FullMatch(workaround, kSetting, &attribute, &variable)) continue;
    Splices edits;
    for (const PythonFile* file : clues.files) {
      for (const Piece& piece : file->pieces) {
        const bool sets_it = variable.empty() ? piece.name.ends_with(attribute) : mentions(piece.name, variable);
        if (piece.kind != "Assign" || !sets_it) continue;
        const bool can_be_a_comment =
            piece.span.begin > 0 && file->text[piece.span.begin - 1] == '\n' && piece.first_line == piece.last_line;
        edits.push_back({file->path, piece.span, can_be_a_comment ? "# " + file->text_of(piece.span) : "pass"});
      }
    }
    if (!edits.empty()) remedies.push_back({"", workaround, std::move(edits)});
  }
  return remedies;
}

Remedies set_a_flag(const Clues& clues) {
  static const RE2 kFlag(R"((torch\.\w+\.config)\..* = .*)");
  Remedies remedies;
  for (const std::string& flag : clues.files.empty() ? std::vector<std::string>{} : clues.workarounds()) {
    if (std::string module; RE2::FullMatch(flag, kFlag, &module))
      remedies.push_back({"", flag, clues.files[0]->below_imports("import " + module + "\n" + flag)});
  }
  return remedies;
}

Remedies change_an_argument(const Clues& clues) {
  static const RE2 kArgument(R"(torch\.compile\(\.\.\., (dynamic|mode)=("default"|True|False)\))");
  return arguments_like(clues, kArgument);
}

Remedies change_the_backend(const Clues& clues) {
  static const RE2 kBackend(R"(torch\.compile\(\.\.\., (backend)=(.*)\))");
  return arguments_like(clues, kBackend);
}

}  // namespace torchtriage
