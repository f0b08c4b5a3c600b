#pragma once

#include <array>
#include <fstream>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "capture/capture.hpp"
#include "capture/failures.hpp"
#include "support/text.hpp"

/// Writes capture folders by hand, as the agent would.
namespace torchtriage::captures {

inline std::string quoted(std::string_view text) {
  return '"' + replace_all(replace_all(text, "\"", "\\\""), "\n", "\\n") + '"';
}

inline std::string frame(const std::string& file, const std::string& function) {
  return "  File \"" + file + "\", line 7, in " + function + "\n    call()\n";
}

inline const std::string kTorch = "/venv/lib/python3.12/site-packages/torch/";
inline const std::string kHeading = "Traceback (most recent call last):\n";
inline const std::string kMain = frame("/work/train.py", "<module>");
inline const std::string kBackend = frame(kTorch + "_dynamo/output_graph.py", "_call_user_compiler");

inline std::string own_error(const std::string& exception) { return kHeading + kMain + exception + "\n"; }

inline std::string compile_error(const std::string& words) {
  return kHeading + kMain + kBackend +
         "torch._dynamo.exc.BackendCompilerFailed: backend='mine' raised:\nNotImplementedError: " + words + "\n";
}

/// A word of letters for each number, since signatures leave digits out.
inline std::string word_for(int number) {
  std::string word = std::to_string(number);
  for (char& digit : word) digit = static_cast<char>(digit - '0' + 'k');
  return "the " + word + " op";
}

class Process {
 public:
  Process(const fs::path& folder, const std::string& more) : folder_(folder) {
    fs::create_directories(folder);
    event("start", R"("python": "/bin/python", "torch": "2.16.0", "environment": {}, "headers": "")" + more);
  }

  Process& text(std::string_view bytes) {
    std::ofstream(folder_ / "events.jsonl", std::ios::app) << bytes;
    return *this;
  }

  Process& event(std::string_view kind, const std::string& fields = "") {
    return text(
        fmt::format(R"({{"event": "{}", "time": {}{}{}}})", kind, ++clock_, fields.empty() ? "" : ", ", fields) + "\n");
  }

  Process& error(std::string_view kind, const std::string& traceback, const std::string& more = R"("call": 1)") {
    return event(kind, R"("traceback": )" + captures::quoted(traceback) + ", " + more);
  }

  Process& failed(const std::string& traceback, int graph = 1, Activity activity = Activity::compiling) {
    return error("failed", traceback,
                 fmt::format(R"("graph": {}, "activity": {}, "call": 1)", graph, static_cast<int>(activity)));
  }

  Process& failed_test(const std::string& id, const std::string& traceback, bool compiled = true) {
    return error("test_failed", traceback, fmt::format(R"("test": "{}", "call": 1, "compiled": {})", id, compiled));
  }

  Process& logged(const std::string& warning) {
    return event("logged", R"("graph": 1, "activity": 1, "call": 1, "text": )" + captures::quoted(warning));
  }

  Process& ends(Activity activity, std::int64_t calls = 1) {
    const std::array<std::int64_t, 3> fields{static_cast<std::int64_t>(activity), 1, calls};
    return file("status", {reinterpret_cast<const char*>(fields.data()), sizeof fields});
  }

  Process& file(const std::string& name, std::string_view contents) {
    write_file(folder_ / name, contents);
    return *this;
  }

 private:
  static inline int clock_ = 0;
  fs::path folder_;
};

class Job {
 public:
  /// `more` adds fields to its first event.
  Process process(const std::string& more = "") { return {folder() / std::to_string(++processes_), more}; }

  [[nodiscard]] const fs::path& folder() const { return folder_.path(); }
  [[nodiscard]] Capture capture() const { return Capture(folder()); }

  [[nodiscard]] std::vector<Failure> failures(int status, std::string_view log = "") const {
    Classifier classifier;
    classifier.feed(log);
    return failures_in(std::move(classifier), capture(), {.ending = {.exit_code = status}});
  }

  /// The class of each failure, with its tests in brackets.
  [[nodiscard]] std::string outline(int status, std::string_view log = "") const {
    std::vector<std::string> parts;
    for (const Failure& failure : failures(status, log)) {
      parts.emplace_back(name_of(failure.kind));
      if (!failure.tests.empty()) parts.back() += "[" + join(failure.tests, " ") + "]";
    }
    return join(parts, " ");
  }

 private:
  TemporaryFolder folder_;
  int processes_ = 0;
};

}  // namespace torchtriage::captures
