#include "support/files.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>
#include <vector>

#include "support/output_marks.hpp"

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
  if (const auto old = fs::status(path, error); fs::is_regular_file(old))
    fs::permissions(partial, old.permissions(), error);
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
  // A file that has gone, or that cannot be read, is as missing here as it would be to the program.
  std::error_code ignored;
  if (fs::is_regular_file(from, ignored)) {
    if (fs::file_size(from, ignored) > kMostBytes) return fs::create_symlink(from, to);
    fs::copy_file(from, to, ignored);
    return;
  }
  // Listed before anything is copied, since the copy may lie within the folder.
  constexpr auto kOptions =
      fs::directory_options::follow_directory_symlink | fs::directory_options::skip_permission_denied;
  std::vector<fs::directory_entry> entries;
  std::uintmax_t size = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(from, kOptions, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->is_directory(ignored) && is_output_folder(entry->path())) {
      entry.disable_recursion_pending();
      continue;
    }
    size += kBytesForAnEntry + (entry->is_regular_file(ignored) ? entry->file_size(ignored) : 0);
    if (size > kMostBytes) return fs::create_symlink(from, to);
    entries.push_back(*entry);
  }
  if (fs::is_directory(from, ignored)) fs::create_directory(to, ignored);
  for (const fs::directory_entry& entry : entries) {
    const fs::path copy = to / entry.path().lexically_relative(from);
    if (entry.is_directory(ignored)) fs::create_directory(copy, ignored);
    if (entry.is_regular_file(ignored)) fs::copy_file(entry.path(), copy, ignored);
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
