#pragma once

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include <unistd.h>

namespace torchtriage::sandbox {

/// Returns a system call's result, or throws std::system_error saying what could not be done.
template <typename Result>
Result checked(Result result, const std::string& action) {
  const int error = errno;
  if (result < 0) throw std::system_error(error, std::generic_category(), "cannot " + action);
  return result;
}

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() { close(); }

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

  void close() {
    if (number_ >= 0) ::close(std::exchange(number_, -1));
  }

 private:
  int number_ = -1;
};

/// Takes over a new descriptor. The result is close-on-exec and is never 0, 1 or 2, even if this program was started
/// with one of those closed, so redirecting a child's standard streams cannot overwrite it.
Descriptor adopt(int number);

struct Pipe {
  Descriptor reader;
  Descriptor writer;
};

Pipe make_pipe();

/// This process's descriptors, other than the standard three.
std::vector<int> open_descriptors();

}  // namespace torchtriage::sandbox
