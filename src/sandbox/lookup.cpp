#include "sandbox/lookup.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include <unistd.h>

#include "support/errors.hpp"
#include "support/files.hpp"

namespace torchtriage {
namespace {

bool is_path(const std::string& name) { return name.find('/') != std::string::npos; }

/// Links are not followed: a virtual environment's interpreter is a link, and finds its packages by its own path.
std::vector<fs::path> candidates(const std::string& name, const Environment& environment, const fs::path& folder) {
  const fs::path base = folder.empty() ? fs::current_path() : fs::absolute(folder);
  if (is_path(name)) return {base / name};
  const std::string search = environment.contains("PATH") ? environment.at("PATH") : "/usr/local/bin:/usr/bin:/bin";
  std::vector<fs::path> paths;
  for (size_t begin = 0; begin <= search.size();) {
    const size_t end = std::min(search.find(':', begin), search.size());
    paths.push_back(base / search.substr(begin, end - begin) / name);
    begin = end + 1;
  }
  return paths;
}

[[noreturn]] void refuse(const Command& command, const std::string& cause) {
  throw UsageError("cannot run '" + command.argv.front() + "': " + cause);
}

}  // namespace

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos) environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

std::optional<fs::path> find_program(const std::string& name, const Environment& environment, const fs::path& folder) {
  for (const fs::path& path : candidates(name, environment, folder)) {
    std::error_code error;
    if (fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

fs::path sandbox::require_folder(const Command& command) {
  std::error_code error;
  fs::path folder = fs::canonical(command.folder.empty() ? "." : command.folder, error);
  if (!error && access((folder / ".").c_str(), X_OK) != 0) error.assign(errno, std::generic_category());
  if (error) throw UsageError("cannot run a command in '" + command.folder.string() + "': " + error.message());
  return folder;
}

fs::path sandbox::require_program(const Command& command, const fs::path& folder) {
  if (command.argv.empty() || command.argv.front().empty()) throw UsageError("the command is empty");
  const std::string& name = command.argv.front();
  if (const auto program = find_program(name, command.environment, folder)) return *program;
  std::error_code error;
  for (const fs::path& path : candidates(name, command.environment, folder)) {
    const fs::file_status status = fs::status(path, error);
    if (fs::is_directory(status) && is_path(name)) refuse(command, "it is a folder");
    if (fs::is_regular_file(status)) refuse(command, path.lexically_normal().string() + " is not executable");
  }
  refuse(command, is_path(name) && error ? error.message() : "command not found");
}

void sandbox::refuse_program(const Command& command, int error) {
  if (error == ENOENT) refuse(command, "the interpreter that it names (its #! line or its loader) was not found");
  if (error == ENOEXEC) refuse(command, "it is not a program for this machine, and has no #! line");
  refuse(command, std::strerror(error));
}

}  // namespace torchtriage
