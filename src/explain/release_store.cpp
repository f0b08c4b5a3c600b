#include "explain/release_store.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <re2/re2.h>

#include "lab/toolchain_cache.hpp"
#include "report/locked_file.hpp"
#include "sandbox/interrupt.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

std::string last_error_in(const std::string& output) {
  const auto lines = lines_of(output);
  const auto error = std::find_if(lines.rbegin(), lines.rend(), [](auto line) { return line.starts_with("ERROR"); });
  return one_line(error != lines.rend() ? *error : lines.empty() ? "" : lines.back(), 300);
}

}  // namespace

ReleaseStore::ReleaseStore(const Workspace& workspace, std::string python, std::vector<std::string> packages,
                           Console& console)
    : workspace_(workspace), python_(std::move(python)), packages_(std::move(packages)), console_(console) {
  const fs::path cache = stored_toolchain_cache(python_);
  if (cache.empty()) throw UsageError("there is nowhere to keep other releases: set HOME or XDG_CACHE_HOME");
  root_ = cache.parent_path() / "releases" / stable_hash(fs::canonical(python_).string()).substr(0, 8);
  // The user's environment may have no pip, or one that cannot install into another.
  if (fs::exists(root_ / "pip/ready")) return;
  const Answer made = run({python_, "-m", "venv", "--clear", root_ / "pip"});
  if (!made.passed) throw UsageError(python_ + " cannot make an environment: " + last_error_in(made.output));
  run({root_ / "pip/bin/python", "-m", "pip", "install", "--quiet", "pip>=23.2"});
  write_file(root_ / "pip/ready", "");
}

ReleaseStore::Answer ReleaseStore::run(std::vector<std::string> command, const Environment& environment) {
  Answer answer;
  const auto keep = [&](Stream, std::string_view bytes) { answer.output += bytes; };
  answer.passed = run_command({std::move(command), environment, workspace_.shared()}, keep).exit_code == 0;
  if (interrupt_signal() != 0) throw Interrupted();
  return answer;
}

ReleaseStore::Answer ReleaseStore::pip(std::vector<std::string> words, const std::string& release) {
  words.insert(words.begin(), {root_ / "pip/bin/python", "-m", "pip", "--disable-pip-version-check", "--no-input"});
  if (release.empty()) return run(std::move(words));
  // A package that is built from source runs its code, and pip is outside the sandbox.
  words.insert(words.end(), {"--only-binary=:all:", "torch==" + release});
  words.insert(words.end(), packages_.begin(), packages_.end());
  return run(std::move(words));
}

fs::path ReleaseStore::folder_of(const std::string& release) const {
  return root_ / (release + "-" + stable_hash(join(packages_, " ")).substr(0, 8));
}

bool ReleaseStore::has(const std::string& release) const { return fs::exists(folder_of(release) / "ready"); }

std::vector<std::string> ReleaseStore::releases() {
  static const RE2 kList("Available versions: (.*)");
  static const RE2 kRelease(R"(([\w.+!]+))");
  const Answer answer = pip({"index", "versions", "torch"});
  std::string list;
  if (!RE2::PartialMatch(answer.output, kList, &list))
    throw UsageError("pip cannot list the releases of torch: " + last_error_in(answer.output));
  std::vector<std::string> all;
  re2::StringPiece rest(list);
  for (std::string release; RE2::FindAndConsume(&rest, kRelease, &release);) all.insert(all.begin(), release);
  return all;
}

std::string ReleaseStore::download_size(const std::string& release) {
  const auto [size, is_new] = sizes_.try_emplace(release, "an amount that the index does not tell");
  const std::string report = workspace_.shared() / "pip-report.json";
  // With fast-deps, pip reads only the end of a wheel whose list of needs the index does not serve.
  if (is_new &&
      pip({"install", "--dry-run", "--ignore-installed", "--use-feature=fast-deps", "--report", report}, release)
          .passed) {
    const Answer bytes = run({python_, "-c", "from torchtriage_agent.downloads import main; main()", report},
                             workspace_.with_agent(current_environment()));
    if (double count = 0; bytes.passed && RE2::FullMatch(bytes.output, R"((\d+)\n)", &count))
      size->second = count < 1e9 ? fmt::format("{:.0f} MB", count / 1e6) : fmt::format("{:.1f} GB", count / 1e9);
  }
  return size->second;
}

Seen<std::string> ReleaseStore::python_with(const std::string& release) {
  const fs::path folder = folder_of(release);
  std::string python = folder / "bin/python";
  // Another torchtriage may be making the same one.
  const LockedFile lock(folder.string() + ".lock");
  if (has(release)) return python;
  console_.print(fmt::format("torchtriage: installing torch {} into {}, which downloads {}", release, folder.string(),
                             download_size(release)));
  Answer answer = run({python_, "-m", "venv", "--clear", "--without-pip", folder});
  if (answer.passed) answer = pip({"--python", python, "install", "--quiet"}, release);
  if (!answer.passed) {
    remove_tree(folder);
    return Unsure{Why::invalid, "it cannot be installed: " + last_error_in(answer.output)};
  }
  write_file(folder / "ready", "");
  return python;
}

}  // namespace torchtriage
