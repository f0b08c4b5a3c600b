#include "classify/stack.hpp"

#include <algorithm>

#include "classify/rules.hpp"
#include "classify/text.hpp"

namespace torchtriage::classification {
namespace {

enum class Origin { user, library, torch, infrastructure, generated };

std::string path_of(const SourceLine& frame) {
  std::string path = frame.file;
  std::ranges::replace(path, '\\', '/');
  return path;
}

std::string describe(const SourceLine& frame) { return path_of(frame) + ':' + frame.function; }

Origin origin_of(const SourceLine& frame) {
  const std::string path = path_of(frame);
  if (rules().generated_file.found_in(path)) return Origin::generated;
  if (rules().torch_file.found_in(path)) return Origin::torch;
  if (rules().infrastructure_file.found_in(path)) return Origin::infrastructure;
  return contains(path, "-packages/") ? Origin::library : Origin::user;
}

}  // namespace

std::optional<SourceLine> parse_frame(std::string_view line) {
  static const Pattern python(R"re(^\W*File "(.+?)", line (\d+|\?+)(?:,? in ?(.*))?)re");
  static const Pattern ipython(
      R"(^(?:File (\S.*?):|Cell (In ?\[\d+\]), line )(\d+)(?:, in (?:[\w<>]+\.)*([\w<>]+).*)?$)");
  static const Pattern rich(R"(^\xE2\x94\x82 (\S+\.py):(\d+) in (\S+))");
  if (const auto found = python.match(line); !found.empty()) {
    return SourceLine{std::string(found[1]), to_int(found[2]), std::string(found[3]), {}};
  }
  if (const auto found = ipython.match(line); !found.empty()) {
    return SourceLine{std::string(found[1].empty() ? found[2] : found[1]), to_int(found[3]), std::string(found[4]), {}};
  }
  if (const auto found = rich.match(line); !found.empty()) {
    return SourceLine{std::string(found[1]), to_int(found[2]), std::string(found[3]), {}};
  }
  return std::nullopt;
}

void remove_agent_frames(Stack& stack) {
  std::erase_if(stack, [](const SourceLine& frame) { return contains('/' + path_of(frame), "/torchtriage_agent/"); });
}

std::string describe(const Stack& stack) {
  std::string text;
  for (const SourceLine& frame : stack) text += describe(frame) + '\n';
  return text;
}

bool is_compiling(const Stack& stack) { return rules().compiling_frame.found_in(describe(stack)); }

bool is_in_toolchain(const Stack& stack) { return rules().toolchain_frame.found_in(describe(stack)); }

std::string_view stage_of(const Stack& stack) {
  for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame) {
    const std::string name = describe(*frame);
    if (rules().relay_frame.found_in(name)) continue;
    for (const auto& [pattern, stage] : rules().stages) {
      if (pattern.found_in(name)) return stage;
    }
  }
  return "none";
}

std::optional<Phase> phase_of(const Stack& stack) {
  if (stack.empty()) return std::nullopt;
  for (const SourceLine& frame : stack) {
    const std::string name = describe(frame);
    // AOTAutograd calls the autograd engine to trace a backward graph, but does so during the forward call.
    if (rules().joint_trace_frame.found_in(name)) break;
    if (rules().backward_frame.found_in(name)) return Phase::backward;
  }
  return Phase::forward;
}

std::optional<SourceLine> user_line_of(const Stack& stack) {
  for (const Origin wanted : {Origin::user, Origin::library}) {
    for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame) {
      // PyTorch makes methods with exec(), and `python -c` has the same file name.
      const bool made = frame->file == "<string>" && std::next(frame) != stack.rend() &&
                        origin_of(*std::next(frame)) == Origin::torch && stack.front().file != "<string>";
      // Python 3.13 puts a frame of its own, in a file of this name, around a constructor.
      if (origin_of(*frame) == wanted && !made && frame->file != "__init__") return *frame;
    }
  }
  return std::nullopt;
}

std::optional<SourceLine> line_outside_torch(const Stack& stack, const std::optional<SourceLine>& otherwise) {
  const auto found = std::find_if(stack.rbegin(), stack.rend(), [](const SourceLine& frame) {
    const Origin origin = origin_of(frame);
    return origin == Origin::user || origin == Origin::library;
  });
  return found == stack.rend() ? otherwise : *found;
}

const SourceLine* raising_frame(const Stack& stack) {
  for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame) {
    const Origin origin = origin_of(*frame);
    if (origin == Origin::user || origin == Origin::generated) break;
    if (origin != Origin::infrastructure && !rules().relay_frame.found_in(describe(*frame))) return &*frame;
  }
  return nullptr;
}

std::string portable_name(const SourceLine& frame) {
  static const Pattern installed("^.*-packages/(.*)");
  static const Pattern checked_out("^(?:.*/)?(torch/.*)");
  const std::string name = describe(frame);
  auto found = installed.match(name);
  if (found.empty()) found = checked_out.match(name);
  return found.empty() ? name : std::string(found[1]);
}

}  // namespace torchtriage::classification
