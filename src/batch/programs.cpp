#include "batch/programs.hpp"

#include <map>
#include <set>

#include <re2/re2.h>

#include "support/output_marks.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

/// Not logs, tables or checkpoints, which the jobs write themselves.
bool is_source(const fs::path& file) {
  static const std::set<fs::path> kExtensions{".py", ".pyx",  ".ipynb", ".sh",   ".bash", ".c",
                                              ".cc", ".cpp",  ".h",     ".hpp",  ".cu",   ".cuh",
                                              ".so", ".yaml", ".yml",   ".toml", ".cfg",  ".ini"};
  return kExtensions.contains(file.extension()) || file.filename() == "Makefile";
}

class Stamp {
 public:
  void add_job(const BatchJob& job, const fs::path& folder, Environment environment) {
    static const RE2 kWord(R"(([^\s=;&|()<>"']+))", RE2::Latin1);
    static const RE2 kPlace("([^:]+)", RE2::Latin1);
    for (const auto& [name, value] : job.environment) environment[name] = value;
    add_tree(folder);
    re2::StringPiece places(environment["PYTHONPATH"]);
    for (std::string place; RE2::FindAndConsume(&places, kPlace, &place);) add_tree(folder / place);

    const std::string line = join(job.command, " ");
    std::vector<std::string> words = job.command;
    re2::StringPiece rest(line);
    for (std::string word; RE2::FindAndConsume(&rest, kWord, &word);) words.push_back(word);
    for (const std::string& word : words) {
      const fs::path file = folder / word;
      if (const auto program = find_program(word, environment, folder)) add_program(*program);
      if (is_source(file) || file.extension() == ".json" || file.extension() == ".pt2") add_file(file);
      if (file.extension() == ".py" && fs::exists(file, error_)) add_tree(file.parent_path());
      if (has_scripts(file)) add_tree(file);
    }
    // A script of shell may start it.
    if (const auto python = find_program("python3", environment, folder)) add_program(*python);
  }

  [[nodiscard]] std::string hash() const {
    return entries_ > kMostEntries ? "" : stable_hash(join({files_.begin(), files_.end()}, "\n"));
  }

 private:
  static constexpr std::size_t kMostEntries = 200'000;

  void add_file(const fs::path& file) {
    const auto time = fs::last_write_time(file, error_);
    if (error_) return;
    files_.insert(file.lexically_normal().string() + " " + std::to_string(time.time_since_epoch().count()) + " " +
                  std::to_string(fs::file_size(file, error_)));
  }

  /// Installing a package changes the time of the folder that holds them all.
  void add_program(const fs::path& program) {
    add_file(program);
    if (!program.filename().string().starts_with("python") || !visited_.insert(program).second) return;
    for (const auto& entry : fs::directory_iterator(program.parent_path() / "../lib", error_)) {
      if (!entry.path().filename().string().starts_with("python")) continue;
      add_file(entry.path() / "site-packages");
      add_editable_packages(entry.path() / "site-packages");
    }
  }

  /// PEP 610 has an installer say where their source is.
  void add_editable_packages(const fs::path& packages) {
    static const RE2 kEditable(R"("editable":\s*true)");
    static const RE2 kSource(R"re("file://([^"]+)")re");
    for (const auto& entry : fs::directory_iterator(packages, error_)) {
      const fs::path origin = entry.path() / "direct_url.json";
      const std::string text = fs::is_regular_file(origin, error_) ? read_file(origin) : "";
      if (std::string source; RE2::PartialMatch(text, kEditable) && RE2::PartialMatch(text, kSource, &source))
        add_tree(replace_all(source, "%20", " "));
    }
  }

  /// Unlike a folder of data or results, which a command may name too.
  bool has_scripts(const fs::path& folder) {
    constexpr int kMostLookedAt = 1000;
    const auto [answer, is_new] = has_scripts_.try_emplace(folder);
    std::error_code error;
    fs::directory_iterator entry = is_new ? fs::directory_iterator(folder, error) : fs::directory_iterator();
    for (int seen = 0; !error && entry != fs::directory_iterator() && seen < kMostLookedAt;
         ++seen, entry.increment(error))
      answer->second = answer->second || entry->path().extension() == ".py" || entry->path().extension() == ".sh";
    return answer->second;
  }

  void add_tree(const fs::path& folder) {
    if (!visited_.insert(fs::weakly_canonical(folder, error_)).second) return;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end && ++entries_ <= kMostEntries;
         entry.increment(error)) {
      if (!entry->is_directory(error_)) {
        if (is_source(entry->path())) add_file(entry->path());
      } else if (holds_source(entry->path()) && (!entry->is_symlink(error_) || has_scripts(entry->path()))) {
        add_tree(entry->path());
      }
    }
  }

  bool holds_source(const fs::path& folder) {
    const std::string name = folder.filename();
    const bool is_environment = fs::exists(folder / "pyvenv.cfg", error_) || fs::exists(folder / "conda-meta", error_);
    const bool is_generated = name.starts_with("torchinductor_") || name == "torch_compile_debug" || name == "wandb" ||
                              name == "lightning_logs";
    return !name.starts_with('.') && !is_environment && !is_generated && !is_output_folder(folder);
  }

  std::set<std::string> files_;
  std::set<fs::path> visited_;
  std::map<fs::path, bool> has_scripts_;
  std::size_t entries_ = 0;
  /// A file that cannot be looked at is left out.
  std::error_code error_;
};

}  // namespace

std::string stamp_of_programs(const Plan& plan) {
  const Environment environment = current_environment();
  Stamp stamp;
  for (const BatchJob& job : plan.jobs) stamp.add_job(job, plan.common.folder / job.folder, environment);
  return stamp.hash();
}

}  // namespace torchtriage
