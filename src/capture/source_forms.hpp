#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "capture/setup.hpp"

namespace torchtriage {

/// One way to replay a failure from the user's source.
struct SourceForm {
  /// "frame" for the failing call with its recorded arguments, or "program".
  std::string name;
  std::string text;
  /// The program's modules as JSON. Merged into one, they go after `text`.
  std::string modules;
  /// The files in the program's folder that it names.
  std::map<std::string, std::string> files;
  /// The compiled call after which the rest of the program does not matter, or 0.
  std::int64_t last_call = 0;
  /// `text` joins a process group, in place of the program.
  bool joins_a_group = false;
  /// The lines that the failure passed through, and how to write a call of the code around one as a script. The
  /// second is empty for a form that only fails as a whole.
  std::vector<SourceLine> trail;
  std::function<std::string(const CallRecord&)> script_of;
  /// Its search may move it to the CPU and leave kernels unbuilt, which can change the calls that stay in the repro.
  bool allows_shortcuts = false;
};

/// The forms worth trying, smallest first.
std::vector<SourceForm> source_forms(const Site& site, const Failure& failure, const Settings& defaults);

/// Where the compiled function of the failing call is defined.
std::optional<SourceLine> compiled_function(const Site& site);

/// Source for a value that the agent observed, plainest first: a tensor with a gradient also comes without.
std::vector<std::string> stand_ins(const nlohmann::json& observed);

}  // namespace torchtriage
