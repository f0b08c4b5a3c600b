#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>

#include <sys/stat.h>

#include "sandbox/descriptor.hpp"

namespace torchtriage::sandbox {

/// What a path leads to.
struct Entry {
  /// Without links, as far as it exists. Not absolute for what has no name, such as a pipe.
  std::filesystem::path path;
  /// The S_IFMT bits, or 0 if there is no such entry yet.
  mode_t type = 0;
  /// False for a pipe, a deleted file and the like.
  bool named = true;
};

/// A system call of a confined process, which waits for its answer.
/// Its functions throw std::system_error with the error that the call should then fail with.
struct Call {
  pid_t thread = 0;
  long number = 0;
  std::array<std::uint64_t, 6> arguments{};

  [[nodiscard]] int integer(size_t argument) const { return static_cast<int>(arguments.at(argument)); }

  /// Up to `size` bytes of the caller's memory.
  [[nodiscard]] std::string bytes_at(std::uint64_t address, size_t size) const;
  [[nodiscard]] std::string text_at(std::uint64_t address) const;
  void write_at(std::uint64_t address, std::string_view bytes) const;

  /// Looks `name` up as the caller would from its descriptor `folder`, which may be AT_FDCWD.
  [[nodiscard]] Entry find(int folder, const std::string& name, bool follow) const;

  /// Quicker than `find`. All zero if there is no such file.
  [[nodiscard]] struct stat status_of(int folder, const std::string& name) const;

  /// Our name for one of the caller's descriptors.
  [[nodiscard]] std::string descriptor_path(int descriptor) const;
};

/// By default, the call goes ahead.
struct Answer {
  /// If not 0, the call fails with it.
  int error = 0;
  /// If open, the call returns a copy of it.
  Descriptor substitute;
  bool close_on_exec = false;
  /// The call has been carried out for the caller, and returns 0.
  bool done = false;
};

[[noreturn]] inline void fail_call(int error) { throw std::system_error(error, std::generic_category()); }

}  // namespace torchtriage::sandbox
