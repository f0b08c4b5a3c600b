#include "sandbox/descriptor.hpp"

#include <array>
#include <filesystem>

#include <fcntl.h>

namespace torchtriage::sandbox {

Descriptor adopt(int number) {
  const Descriptor original(number);
  return Descriptor(checked(fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "duplicate a descriptor"));
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  checked(pipe(ends.data()), "create a pipe");
  return {adopt(ends[0]), adopt(ends[1])};
}

std::vector<int> open_descriptors() {
  std::vector<int> numbers;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    numbers.push_back(std::stoi(entry.path().filename()));
  }
  // The listing includes the descriptor that it was read through, which is closed by now.
  std::erase_if(numbers, [](int number) { return number <= STDERR_FILENO || fcntl(number, F_GETFD) < 0; });
  return numbers;
}

}  // namespace torchtriage::sandbox
