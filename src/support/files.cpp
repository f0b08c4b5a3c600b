#include "support/files.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>

namespace torchtriage {
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

[[noreturn]] void fail(int error, const char* action, const fs::path& path) {
  throw std::system_error(error, std::generic_category(), std::string("cannot ") + action + " " + path.string());
}

}  // namespace

std::string read_file(const fs::path& path) {
  const File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) fail(errno, "read", path);
  std::string text;
  std::array<char, 1 << 16> buffer{};
  while (const size_t count = std::fread(buffer.data(), 1, buffer.size(), file.get())) {
    text.append(buffer.data(), count);
  }
  if (std::ferror(file.get()) != 0) fail(errno, "read", path);
  return text;
}

void write_file(const fs::path& path, std::string_view text) {
  std::error_code error;
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  if (error) fail(error.value(), "write", path);
  const fs::path partial = path.string() + ".partial";
  File file(std::fopen(partial.c_str(), "wbe"), std::fclose);
  if (!file) fail(errno, "write", path);
  const bool written = std::fwrite(text.data(), 1, text.size(), file.get()) == text.size();
  if (std::fclose(file.release()) != 0 || !written || std::rename(partial.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    fs::remove(partial, error);
    fail(cause, "write", path);
  }
}

void copy_or_link(const fs::path& from, const fs::path& to) {
  constexpr std::uintmax_t kMostBytes = 64U << 20U;
  constexpr std::uintmax_t kBytesForAnEntry = 1U << 16U;
  std::error_code error;
  std::uintmax_t size = fs::is_regular_file(from) ? fs::file_size(from) : 0;
  for (fs::recursive_directory_iterator entry(from, error), end; !error && entry != end && size <= kMostBytes;
       entry.increment(error)) {
    size += kBytesForAnEntry + (entry->is_regular_file() ? entry->file_size() : 0);
  }
  if (size > kMostBytes) {
    fs::create_symlink(from, to);
  } else {
    // A file that has gone, or that cannot be read, is as missing here as it would be to the program.
    fs::copy(from, to, fs::copy_options::recursive, error);
  }
}

void remove_tree(const fs::path& path) {
  std::error_code error;
  fs::remove_all(path, error);
  if (!error || !fs::is_directory(fs::symlink_status(path, error))) return;
  fs::permissions(path, fs::perms::owner_all, fs::perm_options::add, error);
  for (fs::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
    remove_tree(entry->path());
  }
  fs::remove(path, error);
}

TemporaryFolder::TemporaryFolder(const fs::path& parent) {
  std::string name = (fs::absolute(parent) / "torchtriage-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr) fail(errno, "create a folder in", parent);
  path_ = name;
}

}  // namespace torchtriage
