#include "sandbox/call.hpp"

#include <climits>
#include <string_view>

#include <fcntl.h>

#include "support/files.hpp"

namespace torchtriage::sandbox {
namespace {

constexpr int kMostLinks = 40;

std::string folder_of(pid_t thread) { return "/proc/" + std::to_string(thread); }

/// Some absolute names mean something else to each process.
std::string as_seen_by(pid_t thread, const std::string& name) {
  constexpr std::array<std::pair<std::string_view, const char*>, 6> kOwnNames{{{"/proc/self/", "/"},
                                                                               {"/proc/thread-self/", "/"},
                                                                               {"/dev/fd/", "/fd/"},
                                                                               {"/dev/stdin", "/fd/0"},
                                                                               {"/dev/stdout", "/fd/1"},
                                                                               {"/dev/stderr", "/fd/2"}}};
  for (const auto& [prefix, meaning] : kOwnNames) {
    if (name.starts_with(prefix)) return folder_of(thread) + meaning + name.substr(prefix.size());
  }
  return name;
}

/// Our name for what the caller calls `name`.
std::string spell(const Call& call, int folder, const std::string& name) {
  if (name.starts_with('/')) return as_seen_by(call.thread, name);
  return call.descriptor_path(folder) + (name.empty() ? "" : "/" + name);
}

Entry describe(const Descriptor& opened) {
  struct stat status {};
  checked(fstat(opened.get(), &status), "examine a file");
  const fs::path path = fs::read_symlink("/proc/self/fd/" + std::to_string(opened.get()));
  return {path, status.st_mode & S_IFMT, path.is_absolute() && status.st_nlink > 0};
}

}  // namespace

std::string Call::bytes_at(std::uint64_t address, size_t size) const {
  // Some containers deny process_vm_readv.
  const Descriptor memory(checked(open((folder_of(thread) + "/mem").c_str(), O_RDONLY | O_CLOEXEC), "read a call"));
  std::string bytes(size, '\0');
  const ssize_t count = pread(memory.get(), bytes.data(), size, static_cast<off_t>(address));
  if (count < 0) fail_call(EFAULT);
  bytes.resize(static_cast<size_t>(count));
  return bytes;
}

std::string Call::text_at(std::uint64_t address) const {
  std::string text = bytes_at(address, PATH_MAX);
  text.resize(std::min(text.size(), text.find('\0')));
  return text;
}

void Call::write_at(std::uint64_t address, std::string_view bytes) const {
  const Descriptor memory(checked(open((folder_of(thread) + "/mem").c_str(), O_WRONLY | O_CLOEXEC), "answer a call"));
  if (pwrite(memory.get(), bytes.data(), bytes.size(), static_cast<off_t>(address)) < 0) fail_call(EFAULT);
}

std::string Call::descriptor_path(int descriptor) const {
  return folder_of(thread) + (descriptor == AT_FDCWD ? "/cwd" : "/fd/" + std::to_string(descriptor));
}

Entry Call::find(int folder, const std::string& name, bool follow) const {
  fs::path path = spell(*this, folder, name);
  // The end of the path, from the first part that does not exist.
  fs::path absent;
  for (int links = 0; links < kMostLinks;) {
    const bool on_link = !follow && !name.empty() && absent.empty();
    const Descriptor found(open(path.c_str(), O_PATH | O_CLOEXEC | (on_link ? O_NOFOLLOW : 0)));
    if (found) return absent.empty() ? describe(found) : Entry{describe(found).path / absent};
    if (errno != ENOENT) fail_call(errno);
    if (!path.has_filename()) path = path.parent_path();
    // Writing to a link that leads nowhere creates the file that it names.
    std::error_code no_link;
    const fs::path target = fs::read_symlink(path, no_link);
    if (!no_link) {
      path = path.parent_path() / target;
      ++links;
      continue;
    }
    if (path.filename() == "..") fail_call(ENOENT);
    if (path.filename() != ".") absent = absent.empty() ? path.filename() : path.filename() / absent;
    path = path.parent_path();
  }
  fail_call(ELOOP);
}

struct stat Call::status_of(int folder, const std::string& name) const {
  struct stat status {};
  if (stat(spell(*this, folder, name).c_str(), &status) != 0) status = {};
  return status;
}

}  // namespace torchtriage::sandbox
