#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "classify/failure.hpp"
#include "minimizer/graph/program.hpp"
#include "support/files.hpp"

namespace torchtriage {

// What the agent writes, as docs/protocol.md describes it. Only records.cpp knows how it is spelled.

/// A Python that imported torch.
struct Interpreter {
  std::string python;
  std::string torch;
  /// Only the variables that bear on PyTorch and its toolchain.
  std::map<std::string, std::string> environment;
  /// Where Inductor keeps precompiled headers.
  fs::path headers;
};

enum class Activity { idle, compiling, forward, backward };

/// A value as the agent saw it.
struct Description {
  /// Its formulas are still the compiler's.
  Value value;
  bool is_none = false;
  /// Of a sequence.
  std::optional<std::vector<Description>> items;
  /// Where a real tensor lies.
  std::optional<Alias> memory;
  /// The name of the file with its data, if that was saved.
  std::string file;
};
using Descriptions = std::vector<Description>;

/// A node of an FX graph. In its arguments, an Expr of the kind `value` has the name of another node as its text.
struct GraphNode {
  enum class Kind { input, attribute, nested_graph, function, method, unnameable, alias, output };
  Kind kind = Kind::function;
  std::string name;
  std::string target;
  std::vector<Expr> args;
  std::vector<std::pair<std::string, Expr>> kwargs;
  Description value;
  /// The stack that led to it, outermost frame first.
  std::vector<SourceLine> lines;
  /// Where Dynamo took an input from, and whether it is a number that was passed as a tensor.
  std::string source;
  bool is_number = false;
  std::vector<GraphNode> nodes;
  /// For an input that is no tensor and never changes, such as a device mesh: its source.
  std::string constant;
  /// These are as Value and Op have them.
  bool held = false;
  bool writes = false;
  std::vector<std::string> parameters;
  std::size_t required = 0;
  std::string public_name;
};

/// Python source by name. It is missing where no source can recreate the value.
using NamedSources = std::map<std::string, std::optional<std::string>>;

/// The state that a compilation began in.
struct Setup {
  /// The arguments of torch.compile, and apart from them the entries of its `options`.
  NamedSources arguments;
  NamedSources options;
  NamedSources settings;
  std::vector<std::string> contexts;
};

/// When and where a record was written.
struct Record {
  /// Seconds since 1970.
  double time = 0;
  /// The id of the pytest test that was running.
  std::string test;
  /// 0 outside all graphs.
  std::int64_t graph = 0;
  Activity activity = Activity::idle;
  /// How many calls of compiled functions had begun.
  std::int64_t call = 0;

  /// As a list of none or one.
  [[nodiscard]] std::vector<std::string> tests() const {
    return test.empty() ? std::vector<std::string>{} : std::vector{test};
  }
};

/// A call of a function, as source in which `__torchtriage_N__` stands for tensor N.
struct CallRecord : Record {
  std::int64_t function = 0;
  std::optional<SourceLine> place;
  std::string callee;
  std::vector<std::string> arguments;
  std::vector<Definition> definitions;
  Descriptions tensors;
  /// False if the callee is called as it stands, as an export is.
  bool compiled = false;
  Setup setup;
  /// Of an export or of what is done with its program: its number, that of the step whose result it takes, and the
  /// name by which the next step knows its own.
  std::int64_t step = 0;
  std::int64_t follows = 0;
  std::string result;
};

/// Where a dynamic size became a constant, or where Python code asked something of one.
struct SizeRecord : Record {
  /// "python" outside all ops, and empty if the size stayed dynamic.
  std::string op;
  /// Outermost first.
  std::vector<SourceLine> lines;
};

struct ProgramRecord : Record {
  /// As the JSON that the agent's tools take.
  std::string modules;
  std::vector<std::string> argv;
  fs::path folder;
  /// It is one rank of a distributed job.
  bool ranked = false;
  /// Of its process group, if it had one.
  std::int64_t rank = 0;
  std::int64_t ranks = 0;
  std::string transport;
  /// Its main module is a notebook's cells, which no file holds as a script.
  bool of_cells = false;
};

/// A Dynamo graph, or an ATen graph, which has only nodes, definitions and perhaps a setup.
struct GraphRecord : Record {
  std::vector<GraphNode> nodes;
  std::vector<Definition> definitions;
  std::optional<Setup> setup;
  bool backward = false;
  Descriptions arguments;
  /// Equal for the graphs of one function.
  std::int64_t frame = 0;
  /// The function's numeric arguments, by their Dynamo source.
  std::map<std::string, std::string> scalars;
  /// For an exported program: what was done with it, as Program has it.
  std::string exporter;

  /// The source of an argument of torch.compile, or "".
  [[nodiscard]] std::string compile_argument(const std::string& name) const {
    return setup && setup->arguments.contains(name) ? setup->arguments.at(name).value_or("") : "";
  }
};

/// Groups of node names, each with "aten:" or "dynamo:" in front.
using Origins = std::vector<std::vector<std::string>>;

struct KernelRecord : Record {
  std::string name;
  Origins origins;
};

struct ErrorRecord : Record {
  std::string traceback;
};

/// An exception that left Dynamo, a backend or compiled code. The program may have caught it.
struct FailedRecord : ErrorRecord {
  Origins origins;
  std::vector<std::string> kernels;
  Descriptions arguments;
};

struct TestRecord : ErrorRecord {
  /// The test called a compiled function.
  bool compiled = false;
  /// The test was run again, and it is that run which counts.
  bool retried = false;
};

struct WarningRecord : Record {
  std::string text;
};

struct ArgumentsRecord : Record {
  Descriptions arguments;
};

struct CheckedRecord : Record {
  bool random = false;
};

/// A value that differed from eager without being wrong.
struct MeasuredRecord : Record {
  Difference difference;
  double epsilon = 0;
};

struct MismatchRecord : ArgumentsRecord {
  /// Never empty.
  std::vector<Difference> found;
  /// Equal for the graphs of one function, also in another run.
  std::string function;
  std::optional<SourceLine> line;
  bool random = false;
  /// Of the coarsest dtype in the graph.
  double epsilon = 0;
  /// The number of the graph's part that computes the wrong value, if that has a record.
  std::int64_t part = 0;
};

/// Written by torchtriage itself: see capture/notes.hpp.
struct NoteRecord : Record {
  FailureClass kind = FailureClass::unknown;
  std::string message;
};

/// The events of one process, each kind in the order that they came in.
struct Records {
  /// When the process began to record. Missing if it recorded nothing.
  std::optional<double> started;
  Interpreter interpreter;
  /// A Python started it, and so is told how it ends.
  bool supervised = true;
  /// It is of a rerun with compilation off.
  bool control = false;
  /// It came to its end by itself, and not by a signal.
  bool exited = false;
  /// pytest left tests out because of the ones that had failed.
  bool tests_stopped = false;

  std::vector<CallRecord> calls;
  /// Some of those calls again, with each model of a library made by its constructor.
  std::vector<CallRecord> configured_calls;
  /// Where a library is the main program: calls of the user's outermost function.
  std::vector<CallRecord> callers;
  std::vector<ProgramRecord> programs;
  std::vector<GraphRecord> graphs;
  std::vector<GraphRecord> aten_graphs;
  std::vector<GraphRecord> parts;
  std::vector<KernelRecord> kernels;
  std::vector<SizeRecord> sizes;
  std::vector<ArgumentsRecord> saved_calls;
  std::vector<FailedRecord> failed;
  /// The errors that ended the process, and those that ended one of its other threads.
  std::vector<ErrorRecord> uncaught;
  std::vector<ErrorRecord> thread_errors;
  /// The errors that ended a cell of a notebook. They are among `uncaught` too.
  std::vector<ErrorRecord> failed_cells;
  std::vector<TestRecord> failed_tests;
  std::vector<WarningRecord> warnings;
  std::vector<WarningRecord> recompiles;
  /// Each time that a package's inputs began or ceased to fit it: why they do not, or "".
  std::vector<WarningRecord> package_inputs;
  std::vector<CheckedRecord> checked;
  std::vector<MeasuredRecord> measured;
  std::vector<MismatchRecord> mismatches;
  std::vector<NoteRecord> notes;
  /// What each number in the file of counts stands for.
  std::vector<std::string> counted;
  /// Reasons.
  std::vector<std::string> unchecked;
  std::vector<std::string> refusals;
  /// Faults of the agent, and records that are damaged. Each line completes "The agent failed while".
  std::vector<std::string> troubles;
};

/// The last record that passes the test, or null.
template <class Kind, class Test>
const Kind* last_of(const std::vector<Kind>& records, const Test& test) {
  for (auto record = records.rbegin(); record != records.rend(); ++record) {
    if (test(*record)) return &*record;
  }
  return nullptr;
}

/// Reads a file of events, which may still be growing. A damaged record is left out, and noted as a trouble.
Records read_records(const fs::path& file);

/// Throws std::system_error.
void append_note(const fs::path& file, const NoteRecord& note);

/// Empty if the file is missing or not yet whole.
std::optional<Interpreter> read_interpreter(const fs::path& file);

/// The values that a trial found wrong in one call. Empty if the text is no such list.
std::optional<std::vector<Difference>> read_differences(std::string_view text);

/// The calls that the agent made of parts of a script. None if the text is no such list.
std::vector<CallRecord> read_calls(std::string_view text);

/// One line of a probe's report. Empty if it is cut short.
std::optional<std::pair<ValueId, Description>> read_probed(std::string_view line);

/// A value that a run of source computed: source for it, a tensor, or a list, tuple or dict of such values.
struct ObservedValue {
  Expr::Kind kind = Expr::Kind::text;
  std::string text;
  /// For the kind `value`.
  Value tensor;
  std::vector<ObservedValue> items;
};

ObservedValue read_observed(const nlohmann::json& observed);

/// Dynamo's L['self']._modules['fc']._parameters['bias'] is self.fc.bias.
std::string plain_name(std::string source);

}  // namespace torchtriage
