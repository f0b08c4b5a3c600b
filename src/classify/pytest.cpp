#include "classify/pattern.hpp"
#include "classify/text.hpp"
#include "classify/traceback.hpp"

namespace torchtriage::classification {
namespace {

/// A long entry lists a function's source, then the error if it is the last, and only then says where that was.
class Rewriter {
 public:
  void add(std::string_view line) {
    static const Pattern location(R"(^([^\s"'#(][^"'=]*?):(\d+):(?: in (\S+)| [\w.]+)?$)");
    static const Pattern definition(R"(^(?:> )?(?:async )?def (\w+)\()");
    if (line == "E" || line.starts_with("E ")) return add_error(trim(line.substr(1)));
    if (line.starts_with("During handling of the above") || line.starts_with("The above exception was")) {
      flush_error();
      (traceback_ += line) += '\n';
    } else if (const auto place = location.match(line); !place.empty()) {
      add_frame(place[1], place[2], place[3]);
    } else if (awaits_code_) {
      (traceback_ += line) += '\n';
      awaits_code_ = false;
    } else if (line.starts_with("_ _ ")) {
      function_ = code_ = {};
    } else {
      if (line.starts_with("> ")) code_ = line.substr(2);
      if (const auto name = definition.match(line); !name.empty() && function_.empty()) function_ = name[1];
    }
  }

  std::string finish() {
    flush_error();
    return std::move(traceback_);
  }

 private:
  void add_error(std::string_view line) {
    if (error_.empty() && line.starts_with("assert ")) error_ = "AssertionError: ";
    (error_ += line) += '\n';
    awaits_code_ = false;
  }

  void add_frame(std::string_view file, std::string_view number, std::string_view short_form_function) {
    awaits_code_ = !short_form_function.empty();
    traceback_.append("File \"").append(file).append("\", line ").append(number).append(", in ");
    traceback_.append(awaits_code_ ? short_form_function : function_).append("\n");
    if (!awaits_code_) (traceback_ += code_) += '\n';
    function_ = code_ = {};
    flush_error();
  }

  void flush_error() {
    traceback_ += error_;
    error_.clear();
  }

  std::string traceback_;
  std::string error_;
  std::string_view function_;
  std::string_view code_;
  bool awaits_code_ = false;
};

}  // namespace

std::string pytest_to_traceback(std::string_view section) {
  Rewriter rewriter;
  for (const std::string_view line : split_lines(section)) rewriter.add(line);
  return rewriter.finish();
}

}  // namespace torchtriage::classification
