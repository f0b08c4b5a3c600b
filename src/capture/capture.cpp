#include "capture/capture.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "capture/site_index.hpp"

namespace torchtriage {
namespace {

std::vector<fs::path> process_folders(const fs::path& folder) {
  std::vector<fs::path> folders;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (entry.is_directory(error)) folders.push_back(entry.path());
  }
  std::ranges::sort(folders);
  return folders;
}

std::string read_if_there(const fs::path& file) { return fs::is_regular_file(file) ? read_file(file) : ""; }

void read_status(ProcessLog& log) {
  std::array<std::int64_t, 3> fields{};
  const std::string bytes = read_if_there(log.folder / "status");
  if (bytes.size() == sizeof fields) std::memcpy(fields.data(), bytes.data(), sizeof fields);
  if (fields[0] < 0 || fields[0] > static_cast<std::int64_t>(Activity::backward)) return;
  log.activity = static_cast<Activity>(fields[0]);
  log.graph = fields[1];
  log.calls = fields[2];
}

void read_counts(ProcessLog& log) {
  const std::string bytes = read_if_there(log.folder / "counts");
  std::int64_t count = 0;
  for (std::size_t i = 0; i < std::min(log.records.counted.size(), bytes.size() / sizeof count); ++i) {
    std::memcpy(&count, bytes.data() + i * sizeof count, sizeof count);
    log.counts[log.records.counted[i]] += count;
  }
}

}  // namespace

Capture::Capture(const fs::path& folder) : folder_(folder), agent_loaded_(fs::exists(folder / "loaded")) {
  auto processes = std::make_shared<std::vector<ProcessLog>>();
  std::set<std::string> told;
  for (const fs::path& path : process_folders(folder)) {
    Records records = read_records(path / "events.jsonl");
    for (const std::string& trouble : records.troubles) {
      if (told.insert(trouble).second) troubles_.push_back(trouble);
    }
    if (!records.started) continue;
    ProcessLog& log = processes->emplace_back(ProcessLog{path, records.interpreter, std::move(records)});
    read_status(log);
    read_counts(log);
    log.stacks = read_if_there(path / "stacks");
    log.samples = read_if_there(path / "samples");
    log.test = read_if_there(path / "test");
  }
  processes_ = std::move(processes);
  if (!read_if_there(folder / "loaded").empty())
    troubles_.emplace_back("keeping its records: some could not be written, as on a full disk");
}

std::optional<Interpreter> Capture::first_interpreter(const fs::path& folder) {
  return read_interpreter(folder / "interpreter.json");
}

std::uintmax_t Capture::news(const fs::path& folder) {
  std::error_code missing;
  const std::uintmax_t size = fs::file_size(folder / "news", missing);
  return missing ? 0 : size;
}

std::optional<Site> Capture::locate(const Failure& failure) const {
  if (!sites_) sites_ = std::make_shared<SiteIndex>(*this);
  return sites_->locate(failure);
}

std::string Capture::fatal_error() const { return read_if_there(folder_ / "fatal"); }

std::string Capture::last_traceback() const {
  const FailedRecord* last = nullptr;
  for (const ProcessLog& process : processes()) {
    for (const FailedRecord& failed : process.records.failed) {
      // After a later call, the program had dealt with the error.
      if (failed.call == process.calls && (last == nullptr || failed.time > last->time)) last = &failed;
    }
  }
  return last == nullptr ? "" : last->traceback;
}

}  // namespace torchtriage
