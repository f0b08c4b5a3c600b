#include "capture/capture.hpp"

#include <array>
#include <cstring>
#include <fstream>

#include <nlohmann/json.hpp>

#include "capture/mismatch.hpp"
#include "capture/samples.hpp"
#include "classify/classifier.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;

std::vector<fs::path> process_folders(const fs::path& folder) {
  std::vector<fs::path> folders;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (entry.is_directory()) folders.push_back(entry.path());
  }
  std::ranges::sort(folders);
  return folders;
}

std::vector<json> read_events(const fs::path& folder) {
  std::vector<json> events;
  std::ifstream file(folder / "events.jsonl");
  for (std::string line; std::getline(file, line);) {
    json event = json::parse(line, nullptr, false);
    if (event.contains("event")) events.push_back(std::move(event));
  }
  if (!events.empty() && events[0]["event"] != "start") events.clear();
  return events;
}

Interpreter interpreter_of(const json& start) {
  return {start.at("python"), start.value("torch", ""), start.at("environment"),
          start.at("headers").get<std::string>()};
}

void read_status(ProcessLog& log) {
  std::array<std::int64_t, 3> fields{};
  const std::string bytes = fs::exists(log.folder / "status") ? read_file(log.folder / "status") : "";
  if (bytes.size() == sizeof fields) std::memcpy(fields.data(), bytes.data(), sizeof fields);
  log.activity = static_cast<Activity>(fields[0]);
  log.graph = fields[1];
  log.calls = fields[2];
}

Site site_of(const ProcessLog& process, const json& failed) {
  return {&process, failed.at("graph"), failed.at("activity"), failed.at("call"), &failed};
}

/// A warning that an error was suppressed comes after the compiler has left the graph that raised it.
Site site_of_warning(const ProcessLog& process, const json& logged) {
  Site site{&process, logged.at("graph"), logged.at("activity"), logged.at("call")};
  if (site.graph != 0 || logged.at("text").get<std::string>().find("Traceback") == std::string::npos) return site;
  for (const json* failed : process.find("failed")) {
    if (failed->at("graph") != 0 && failed->at("call") == site.call && failed->at("time") < logged.at("time"))
      site = site_of(process, *failed);
  }
  return site;
}

/// The text gets the prefix of PyTorch's logger, which tells the classifier that its lines belong together.
std::vector<Failure> classify_warning(const json& logged, ClassifyOptions options) {
  const std::string text = logged.at("text");
  std::string log;
  for (const std::string_view line : lines_of(text))
    log.append("W0101 00:00:00.000000 1 torch/log.py:1] ").append(line) += '\n';
  return classify(log, Ending{.exit_code = 0}, options);
}

}  // namespace

std::vector<std::string> tests_of(const json& event) {
  return event.contains("test") ? std::vector<std::string>{event["test"]} : std::vector<std::string>{};
}

std::vector<const json*> ProcessLog::find(std::string_view event) const {
  std::vector<const json*> found;
  for (const json& record : *events) {
    if (record["event"] == event) found.push_back(&record);
  }
  return found;
}

const json* ProcessLog::last(std::string_view event, const std::function<bool(const json&)>& test) const {
  const auto matches = [&](const json& record) { return record["event"] == event && test(record); };
  const auto found = std::find_if(events->rbegin(), events->rend(), matches);
  return found == events->rend() ? nullptr : &*found;
}

Capture::Capture(const fs::path& folder) : folder_(folder), agent_loaded_(fs::exists(folder / "loaded")) {
  for (const fs::path& path : process_folders(folder)) {
    auto events = std::make_shared<std::vector<json>>(read_events(path));
    if (events->empty()) continue;
    ProcessLog& log = processes_.emplace_back(ProcessLog{path, interpreter_of(events->front()), events});
    read_status(log);
    if (fs::exists(path / "stacks")) log.stacks = read_file(path / "stacks");
    if (fs::exists(path / "samples")) log.samples = read_file(path / "samples");
    if (fs::exists(path / "test")) log.test = read_file(path / "test");
  }
}

std::optional<Interpreter> Capture::first_interpreter(const fs::path& folder) {
  const json announced = json::parse(std::ifstream(folder / "interpreter.json"), nullptr, false);
  return announced.is_object() ? std::optional(interpreter_of(announced)) : std::nullopt;
}

std::optional<Site> Capture::locate(const Failure& failure) const {
  std::optional<Site> site = find_site(failure);
  if (!site) return site;
  const auto of_graph = [&](const json& event) { return event.at("graph") == site->graph; };
  const json* graph = site->process->last("graph", of_graph);
  site->from_cache = graph != nullptr && graph->at("options").at("backend") == R"("inductor")" &&
                     !graph->contains("exported") && site->process->last("aten", of_graph) == nullptr;
  return site;
}

std::optional<Site> Capture::find_site(const Failure& failure) const {
  for (const Mismatch& mismatch : failure.difference ? mismatches_in(*this) : std::vector<Mismatch>{}) {
    if (mismatch.failure.evidence == failure.evidence) return mismatch.site;
  }
  if (const auto moments = failure.kind == FailureClass::compile_hang ? last_moments(*this) : std::nullopt) {
    const ProcessLog& process = *moments->process;
    return Site{&process, process.graph, process.activity, process.calls};
  }
  const auto is_of_its_test = [&](const json& event) {
    return failure.tests.empty() || event.value("test", failure.tests[0]) == failure.tests[0];
  };
  // The process that showed it first. Its class can depend on frames that came later, and its wording cannot.
  for (const auto field : {&Failure::signature, &Failure::gist}) {
    std::optional<Site> first;
    double earliest = 0;
    for (const ProcessLog& process : processes_) {
      for (const json* event : process.find(failure.fatal ? "failed" : "logged")) {
        if (first && event->at("time") >= earliest) break;
        if (!is_of_its_test(*event)) continue;
        const auto seen =
            failure.fatal ? classify(event->at("traceback").get<std::string>()) : classify_warning(*event, {true});
        if (seen.empty() || seen[0].*field != failure.*field) continue;
        first = failure.fatal ? site_of(process, *event) : site_of_warning(process, *event);
        earliest = event->at("time");
      }
    }
    if (first) return first;
  }
  for (const ProcessLog& process : processes_) {
    const json* test = failure.tests.empty() ? nullptr : process.last("test_failed", is_of_its_test);
    if (test != nullptr)
      return Site{&process, 0, Activity::idle, test->at("compiled") == true ? test->at("call").get<std::int64_t>() : 0};
  }
  // A process that died inside a graph, rather than one that was waiting there for it when the job ended.
  const auto likelihood = [](const ProcessLog& process) {
    return std::tuple(!process.stacks.empty(), process.activity != Activity::idle, process.calls);
  };
  const auto likeliest = std::ranges::max_element(processes_, {}, likelihood);
  if (likeliest == processes_.end()) return std::nullopt;
  const bool inside = likeliest->activity != Activity::idle && (failure.exception.empty() || likeliest->calls == 0);
  return Site{&*likeliest, inside ? likeliest->graph : 0, inside ? likeliest->activity : Activity::idle,
              likeliest->calls};
}

std::vector<Failure> Capture::quiet_failures(ClassifyOptions options) const {
  std::vector<Failure> found;
  for (const ProcessLog& process : processes_) {
    for (const json* thread : process.find("thread")) {
      // A program that ends well may shrug off its own errors in a thread. The compiler's still count.
      for (const Failure& failure : classify(thread->at("traceback").get<std::string>())) {
        if (failure.kind != FailureClass::user_error && failure.kind != FailureClass::unknown) found.push_back(failure);
      }
    }
    for (const json* logged : process.find("logged")) {
      for (Failure& failure : classify_warning(*logged, options)) {
        failure.tests = tests_of(*logged);
        found.push_back(std::move(failure));
      }
    }
  }
  return found;
}

std::string Capture::last_traceback() const {
  const json* last = nullptr;
  for (const ProcessLog& process : processes_) {
    for (const json* failed : process.find("failed")) {
      // After a later call, the program had dealt with the error.
      if (failed->at("call") == process.calls && (last == nullptr || failed->at("time") > last->at("time")))
        last = failed;
    }
  }
  return last == nullptr ? "" : last->at("traceback").get<std::string>();
}

std::vector<std::string> Capture::troubles() const {
  std::vector<std::string> found;
  for (const ProcessLog& process : processes_) {
    for (const json* trouble : process.find("trouble")) {
      const std::string traceback = trouble->at("traceback");
      const std::string line = trouble->at("step").get<std::string>() + ": " + std::string(lines_of(traceback).back());
      if (std::ranges::find(found, line) == found.end()) found.push_back(line);
    }
  }
  return found;
}

}  // namespace torchtriage
