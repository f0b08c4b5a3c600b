#include "triage/output_folder.hpp"

#include <cerrno>
#include <cstring>

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <sys/file.h>
#include <unistd.h>

#include "support/errors.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using nlohmann::json;

constexpr int kJobFormat = 1;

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

}  // namespace

OutputFolder::OutputFolder(fs::path name, int lock) : name_(std::move(name)), path_(fs::absolute(name_)), lock_(lock) {}

OutputFolder::~OutputFolder() { close(lock_); }

OutputFolder OutputFolder::create(const std::optional<fs::path>& name) {
  fs::path folder = name.value_or("torchtriage-out");
  std::error_code error;
  if (name) {
    fs::create_directories(folder, error);
  } else {
    for (int number = 2; !fs::create_directory(folder, error) && fs::exists(folder); ++number) {
      folder = "torchtriage-out-" + std::to_string(number);
    }
  }
  if (error) throw UsageError("cannot create the folder " + folder.string() + ": " + error.message());
  const int descriptor = lock(folder);
  if (!fs::is_empty(folder)) {
    close(descriptor);
    throw UsageError(
        "the folder " + folder.string() + " is not empty. Choose another --out" +
        (fs::exists(folder / "report.json") ? ", or run: torchtriage resume " + shell_quote(folder.string()) : ""));
  }
  return {folder, descriptor};
}

OutputFolder OutputFolder::reopen(const fs::path& name) { return {name, lock(name)}; }

Report OutputFolder::read_report(const fs::path& name) {
  const std::string text = read_stored(name / "report.json");
  try {
    return report_from_json_text(text);
  } catch (const UsageError& error) {
    throw UsageError("cannot use " + (name / "report.json").string() + ": " + error.what());
  }
}

void OutputFolder::write_job(const Job& job) const {
  json stored{{"format", kJobFormat},
              {"command", job.command},
              {"folder", job.folder},
              {"graph_breaks", job.graph_breaks},
              {"allow_network", job.allow_network},
              {"check_results", job.check_results}};
  if (job.memory) stored["memory"] = *job.memory;
  if (job.model) stored["model"] = job.model->file;
  write_file(state() / "job.json", stored.dump(2, ' ', false, json::error_handler_t::replace));
}

Job OutputFolder::read_job() const {
  const fs::path file = name_ / "state" / "job.json";
  try {
    const json stored = json::parse(read_stored(file));
    if (stored.at("format") > kJobFormat) throw UsageError(file.string() + " was written by a later torchtriage");
    Job job{.command = stored.at("command"),
            .folder = stored.at("folder").get<std::string>(),
            .graph_breaks = stored.at("graph_breaks"),
            .allow_network = stored.at("allow_network"),
            .check_results = stored.value("check_results", false)};
    if (stored.contains("memory")) job.memory = stored["memory"].get<std::uint64_t>();
    if (stored.contains("model")) job.model = SavedModel{stored["model"].get<std::string>()};
    return job;
  } catch (const json::exception& error) {
    throw UsageError(file.string() + " is damaged: " + error.what());
  }
}

void OutputFolder::write_report(const Report& report) const { write_file(path_ / "report.json", to_json_text(report)); }

std::string OutputFolder::write_repro(std::size_t index, const Script& script,
                                      const std::optional<Repro>& previous) const {
  // The user's files can have any names, so they may not lie among ours.
  const bool apart = index > 0 || (script.owns_files && !script.files.empty());
  const fs::path folder = apart ? "failure-" + std::to_string(index + 1) : "";
  const fs::path before = previous ? fs::path(previous->python).parent_path() : folder;
  fs::create_directories(path_ / folder);
  for (const std::string& name : previous ? previous->files : std::vector<std::string>{}) {
    remove_tree(path_ / before / fs::path(name).filename());
  }
  for (const auto& [name, source] : script.files) {
    if (script.owns_files) {
      copy_or_link(source, path_ / folder / name);
    } else {
      fs::copy_file(source, path_ / folder / name, fs::copy_options::overwrite_existing);
    }
  }
  // They were made from the repro that this one replaces.
  if (previous && previous->cpp) remove_tree(path_ / before / "CMakeLists.txt");
  for (const auto& native :
       previous ? std::vector{previous->cpp, previous->kernel} : std::vector<std::optional<NativeFile>>{}) {
    if (native) remove_tree(path_ / before / fs::path(native->path).filename());
  }
  write_file(path_ / folder / "repro.py", script.text);
  if (before != folder) {
    std::error_code not_empty;
    fs::remove(path_ / before / "repro.py");
    if (!before.empty()) fs::remove(path_ / before, not_empty);
  }
  return folder / "repro.py";
}

void OutputFolder::write_repro_log(const std::string& repro, std::string_view output) const {
  write_file((path_ / repro).replace_extension(".log"), output);
}

std::string OutputFolder::write_beside(const std::string& repro, const std::string& name, std::string_view text) const {
  const fs::path file = fs::path(repro).replace_filename(name);
  write_file(path_ / file, text);
  return file;
}

Script read_repro(const fs::path& folder, const Repro& repro) {
  const fs::path file = folder / repro.python;
  Script script{read_stored(file), {}, true};
  for (const std::string& name : repro.files) script.files[name] = fs::absolute(file).parent_path() / name;
  return script;
}

}  // namespace torchtriage
