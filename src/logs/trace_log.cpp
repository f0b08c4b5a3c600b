#include "logs/trace_log.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include <re2/re2.h>

#include "logs/dynamo_graph.hpp"
#include "logs/layout.hpp"
#include "logs/stored_log.hpp"
#include "logs/unpacking.hpp"
#include "support/json.hpp"

namespace torchtriage {
namespace {

/// One process's log: a line of JSON for each event, followed by the lines of its text, each after a tab.
class TraceReader {
 public:
  void add(std::string_view line) {
    static const RE2 kEvent(R"(^(?:\xEF\xBB\xBF)?V\d{4} [\d:.]+ +\d+ \S+\] (\{.*))", RE2::Latin1);
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.starts_with('\t')) {
      if (text_ != nullptr) text_->append(line.substr(1)).append("\n");
      if (text_ != nullptr && text_->size() > stored::kMostHeld)
        throw UsageError("of one graph, " + stored::too_much_to_hold());
    } else if (std::string event; RE2::PartialMatch({line.data(), line.size()}, kEvent, &event)) {
      text_ = nullptr;
      if (const auto json = parse_answer(event); json.is_object()) begin(json);
    }
  }

  [[nodiscard]] bool is_a_trace() const { return has_events_; }

  std::vector<TracedError> take_errors() {
    static const RE2 kGivesUp(R"((?m)^torch\._dynamo\.exc\.(?:Unsupported|SkipFrame|Observed\w+|Recompile\w+)\b)",
                              RE2::Latin1);
    std::vector<TracedError> errors;
    for (auto& [error, starts_before] : errors_) {
      // Unless fullgraph is set, Dynamo leaves such a function to eager and goes on to the next.
      if (starts_before == starts_ || !RE2::PartialMatch(error.traceback, kGivesUp)) errors.push_back(std::move(error));
    }
    return errors;
  }

 private:
  void begin(const nlohmann::json& event) {
    require_shallow(event);
    has_events_ = true;
    const auto field = [&](const char* pointer) {
      return event.value(nlohmann::json::json_pointer(pointer), nlohmann::json());
    };
    const std::string id = field("/compiled_autograd_id").dump() + "/" + field("/frame_id").dump() + "/" +
                           field("/frame_compile_id").dump();
    const auto add_error = [&](std::string traceback, bool backward) {
      const auto rank = field("/rank").is_number_integer() ? std::optional(field("/rank").get<int>()) : std::nullopt;
      TracedError error{std::move(traceback), scripts_[id], rank, script_of(graphs_[id], backward)};
      return &errors_.emplace_back(std::move(error), starts_).first.traceback;
    };
    const nlohmann::json artifact = field("/artifact/name");
    if (event.contains("dynamo_start")) ++starts_;
    if (artifact == "fx_graph_runnable") (text_ = &scripts_[id])->clear();
    if (artifact == "dynamo_error") text_ = add_error("", false);
    if (artifact == "eager_compile_backwards_failure") text_ = &early_errors_[id];
    if (const auto type = field("/bwd_compilation_metrics/fail_type"); type.is_string()) {
      const auto reason = field("/bwd_compilation_metrics/fail_reason");
      add_error(early_errors_.contains(id) ? early_errors_[id] : last_line(type, reason.is_string() ? reason : ""),
                true);
    }
    describe(graphs_[id], event, field);
  }

  void describe(DynamoGraph& graph, const nlohmann::json& event, const auto& field) {
    if (event.contains("dynamo_output_graph")) (text_ = &graph.text)->clear();
    if (event.contains("aot_inference_graph")) graph.takes_gradients = false;
    if (event.contains("aot_joint_graph")) graph.takes_gradients = true;
    // The record of a tensor's source follows that of the tensor.
    if (event.contains("describe_tensor")) requires_grad_ = field("/describe_tensor/requires_grad") == true;
    if (const auto source = field("/describe_source/source"); source.is_string() && requires_grad_)
      graph.with_gradients.insert(input_for(source.template get<std::string>()));
    const nlohmann::json symbol = field("/create_symbol/symbol");
    const nlohmann::json size = field("/create_symbol/val");
    if (symbol.is_string() && size.is_string()) graph.symbols[symbol.get<std::string>()] = size.get<std::string>();
  }

  /// Older releases give the type as `<class 'module.Name'>`.
  static std::string last_line(std::string type, const std::string& reason) {
    RE2::Replace(&type, R"(^<class '(.*)'>$)", R"(\1)");
    return "Traceback (most recent call last):\n" + type + ": " + reason + "\n";
  }

  std::map<std::string, std::string> scripts_;
  std::map<std::string, DynamoGraph> graphs_;
  bool requires_grad_ = false;
  /// A backward graph may be tried along with the forward one, and only that attempt leaves a whole traceback.
  std::map<std::string, std::string> early_errors_;
  /// Each with the number of compilations that had begun.
  std::vector<std::pair<TracedError, int>> errors_;
  int starts_ = 0;
  /// Where the text of the present event goes, if it is wanted.
  std::string* text_ = nullptr;
  bool has_events_ = false;
};

TraceReader read_member(const stored::Bytes& bytes) {
  constexpr std::size_t kLongestLine = std::size_t{16} << 20U;
  TraceReader reader;
  std::string line;
  for (std::string_view block = bytes(); !block.empty(); block = bytes()) {
    for (std::size_t end = 0; (end = block.find('\n')) != std::string_view::npos; block.remove_prefix(end + 1)) {
      reader.add(line += block.substr(0, end));
      line.clear();
    }
    if (line.size() < kLongestLine) line += block;
  }
  reader.add(line);
  return reader;
}

}  // namespace

std::vector<TracedError> read_trace(const fs::path& path) {
  std::vector<TracedError> errors;
  // Hundreds of ranks fail alike, and each holds the whole graph.
  std::unordered_set<std::string> seen;
  bool is_a_trace = false;
  const auto visit = [&](const std::string& /*member*/, const stored::Bytes& bytes) {
    TraceReader reader = read_member(bytes);
    is_a_trace = is_a_trace || reader.is_a_trace();
    for (TracedError& error : reader.take_errors()) {
      const auto failures = classify(error.traceback);
      if (!failures.empty() && seen.insert(same_bug_key(failures[0])).second) errors.push_back(std::move(error));
    }
  };
  for (const std::string& file : files_at(path)) {
    try {
      stored::read_blocks(file, [&](const stored::Bytes& bytes) { stored::unpack(bytes, visit); });
    } catch (const stored::Damage& damage) {
      throw UsageError("cannot read " + file + ": " + damage.what());
    }
  }
  if (!is_a_trace)
    throw UsageError(path.string() +
                     " holds no TORCH_TRACE log. Put a command after --, as in: torchtriage run -- python "
                     "train.py. For a job's output, use: torchtriage classify");
  return errors;
}

}  // namespace torchtriage
