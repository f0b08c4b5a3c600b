#include "triage/output_folder.hpp"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <utility>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "report/issue.hpp"
#include "report/secret_marks.hpp"
#include "support/json.hpp"

namespace torchtriage {
namespace {

int lock(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) throw UsageError("cannot open the folder " + folder.string() + ": " + std::strerror(errno));
  // Some network file systems have no locks. Only a lock that someone holds is a reason to stop.
  const bool taken = flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (!taken && access(folder.c_str(), W_OK) == 0) return descriptor;
  const std::string cause = taken ? "another torchtriage is using it" : std::strerror(errno);
  close(descriptor);
  throw UsageError("cannot write to the folder " + folder.string() + ": " + cause);
}

std::string read_stored(const fs::path& file) {
  try {
    return read_file(file);
  } catch (const std::system_error& error) {
    throw UsageError(file.parent_path().string() + " is not a whole output folder: " + error.what());
  }
}

/// A shared copy, or a folder of an earlier release, has no record. There the draft's quote tells, or else the time.
bool was_edited(const fs::path& folder, const Ledger& ledger, const Finding& finding) {
  constexpr std::chrono::seconds kCopyingTime{2};
  const fs::path name = finding.repro.value().python;
  const Ledger::State state = ledger.state_of(name);
  if (state != Ledger::State::unrecorded) return state == Ledger::State::edited;
  std::error_code error;
  if (fs::is_regular_file(folder / finding.issue, error)) {
    if (const auto same = quotes_repro(read_stored(folder / finding.issue), read_stored(folder / name))) return !*same;
  }
  return fs::last_write_time(folder / name, error) > fs::last_write_time(folder / "report.json", error) + kCopyingTime;
}

void doubt_edited_repros(const fs::path& folder, Report& report) {
  const Ledger ledger(folder);
  for (Finding& finding : report.findings) {
    if (!finding.repro || !finding.repro->verified || !was_edited(folder, ledger, finding)) continue;
    finding.repro->verified = false;
    finding.obstacle = {"verify", finding.repro->python + " was edited after it was verified"};
  }
}

/// The agent lists the variables whose values are in its records, in a file for each process of each run.
void learn_programs_variables(const fs::path& state, Redactor& redact) {
  std::error_code error;
  for (fs::recursive_directory_iterator entry(state, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().filename() != "variables") continue;
    std::map<std::string, std::string> variables;
    std::ifstream file(entry->path());
    for (std::string name, value; std::getline(file, name, '=') && std::getline(file, value, '\0');)
      variables[name] = value;
    redact.learn(variables);
  }
}

}  // namespace

OutputFolder::OutputFolder(fs::path name, int lock)
    : name_(std::move(name)), path_(fs::absolute(name_)), lock_(lock), ledger_(path_) {}

OutputFolder::~OutputFolder() { close(lock_); }

OutputFolder OutputFolder::create(const std::optional<fs::path>& name, const std::string& stem) {
  fs::path folder = name.value_or(stem);
  std::error_code error;
  if (name) {
    fs::create_directories(folder, error);
  } else {
    for (int number = 2; !fs::create_directory(folder, error) && fs::exists(folder); ++number) {
      folder = stem + "-" + std::to_string(number);
    }
  }
  if (error) throw UsageError("cannot create the folder " + folder.string() + ": " + error.message());
  const int descriptor = lock(folder);
  if (!fs::is_empty(folder)) {
    close(descriptor);
    throw UsageError("the folder " + folder.string() + " is not empty. Choose another --out" +
                     (fs::exists(folder / "report.json") || fs::exists(folder / "plan.json")
                          ? ", or run: torchtriage resume " + shell_quote(folder.string())
                          : ""));
  }
  return {folder, descriptor};
}

OutputFolder OutputFolder::reopen(const fs::path& name) { return {name, lock(name)}; }

Report OutputFolder::read_report(const fs::path& name) {
  const std::string text = read_stored(name / "report.json");
  try {
    Report report = report_from_json_text(text);
    doubt_edited_repros(name, report);
    return report;
  } catch (const UsageError& error) {
    throw UsageError("cannot use " + (name / "report.json").string() + ": " + error.what());
  }
}

void OutputFolder::write_job(const Job& job) const { write_file(state() / "job.json", json_text(job_to_json(job))); }

Job OutputFolder::read_job() const {
  return read_users_file(name_ / "state" / "job.json",
                         [](const std::string& text) { return job_from_json(parse_json(text)); });
}

void OutputFolder::write_report(const Report& report) const {
  // Nothing writes a report without failures a second time, so it needs no record.
  if (report.findings.empty() && ledger_.state_of("report.json") == Ledger::State::absent) {
    write_file(path_ / "report.json", to_json_text(report));
  } else {
    ledger_.write("report.json", to_json_text(report));
  }
  // By the first report the program has ended, and its output is all there.
  if (!std::exchange(secrets_marked_, true)) mark_secrets();
}

void OutputFolder::mark_secrets() const {
  Redactor redact({}, current_environment());
  learn_programs_variables(state(), redact);
  torchtriage::mark_secrets(path_, redact);
}

Redactor OutputFolder::redactor(const std::vector<std::string>& command) const {
  Redactor redact = Redactor::for_this_machine(current_environment());
  redact.learn(command);
  learn_programs_variables(state(), redact);
  recall_secrets(path_, redact);
  return redact;
}

fs::path OutputFolder::place_of(std::size_t index, bool apart) {
  return index > 0 || apart ? "failure-" + std::to_string(index + 1) : "";
}

std::string OutputFolder::write_repro(std::size_t index, const Script& script,
                                      const std::optional<Repro>& previous) const {
  // The user's files can have any names, so they may not lie among ours.
  const fs::path folder = place_of(index, script.owns_files && !script.files.empty());
  if (previous) remove_companions(*previous);
  fs::create_directories(path_ / folder);
  for (const auto& [name, source] : script.files) {
    ledger_.remove(folder / name);
    if (script.owns_files) {
      copy_or_link(source, path_ / folder / name);
    } else {
      fs::copy_file(source, path_ / folder / name);
    }
    ledger_.record(folder / name);
  }
  ledger_.write(folder / "repro.py", script.text);
  if (previous && fs::path(previous->python).parent_path() != folder) remove_repro(*previous);
  return folder / "repro.py";
}

void OutputFolder::remove_companions(const Repro& repro) const {
  const fs::path folder = fs::path(repro.python).parent_path();
  for (const std::string& name : repro.files) ledger_.remove(folder / fs::path(name).filename());
  for (const auto& native : {repro.cpp, repro.kernel}) {
    if (native) ledger_.remove(folder / fs::path(native->path).filename());
  }
  if (repro.cpp) ledger_.remove(folder / "CMakeLists.txt");
  for (const char* name : {"repro.log", "issue.md", "torch_trace.log", "test_repro.py", "repro_passing.py"})
    ledger_.remove(folder / name);
}

void OutputFolder::remove_repro(const Repro& repro) const {
  remove_companions(repro);
  ledger_.remove(repro.python);
  std::error_code not_empty;
  if (fs::path(repro.python).has_parent_path()) fs::remove((path_ / repro.python).parent_path(), not_empty);
}

void OutputFolder::write_repro_log(const std::string& repro, std::string_view output) const {
  ledger_.write(fs::path(repro).replace_extension(".log"), output);
}

std::string OutputFolder::write_beside(const std::string& repro, const std::string& name, std::string_view text) const {
  const fs::path file = fs::path(repro).replace_filename(name);
  ledger_.write(file, text);
  return file;
}

Script read_repro(const fs::path& folder, const Repro& repro) {
  const fs::path file = folder / repro.python;
  Script script{read_stored(file), {}, true};
  for (const std::string& name : repro.files) script.files[name] = fs::absolute(file).parent_path() / name;
  return script;
}

}  // namespace torchtriage
