#include "report/console.hpp"

#include <array>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "support/text.hpp"

namespace torchtriage {
namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::size_t width_of(std::FILE* stream) {
  constexpr std::size_t kUsualWidth = 80;
  winsize size{};
  return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : kUsualWidth;
}

int first_stdout_error = 0;

void put(std::FILE* stream, std::string_view bytes) {
  const int descriptor = fileno(stream);
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno == EAGAIN) {
      // Whoever shares the descriptor can make it non-blocking.
      pollfd room{descriptor, POLLOUT, 0};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      // A reader that has gone away, as `head` does, has had all that it wanted.
      if (stream == stdout && errno != EPIPE && first_stdout_error == 0) first_stdout_error = errno;
      return;
    }
  }
}

}  // namespace

int stdout_error() { return first_stdout_error; }

void print_unguarded(std::string_view text) { put(stdout, text); }

Console::Console(std::FILE* stream)
    : stream_(stream),
      terminal_(isatty(fileno(stream)) == 1 && variable("TERM") != "dumb"),
      colour_(terminal_ && variable("NO_COLOR").empty()) {
  if (variable("GITHUB_ACTIONS") == "true") guard_.emplace();
}

std::string Console::styled(Style style, std::string_view text) const {
  constexpr std::array kCodes{"1", "2", "1;31", "1;32", "1;33"};
  return colour_ ? fmt::format("\033[{}m{}\033[0m", kCodes.at(static_cast<std::size_t>(style)), text)
                 : std::string(text);
}

void Console::print(std::string_view text) {
  if (mid_line_) relay("\n");
  relay(std::string(text) + "\n");
}

void Console::relay(std::string_view bytes) {
  clear();
  put(stream_, guard_ ? (*guard_)(bytes) : bytes);
  if (!bytes.empty()) mid_line_ = bytes.back() != '\n';
}

void Console::status(const std::string& milestone, const std::string& detail) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(std::chrono::steady_clock::now() - started_);
  const std::string line = fmt::format("{}{}, {} s", milestone, detail.empty() ? "" : ", " + detail, seconds.count());
  if (!terminal_) {
    constexpr std::chrono::seconds kQuiet{10};
    const auto step = [](const std::string& text) { return text.substr(0, text.find(':')); };
    if (step(milestone) == step(milestone_) && (milestone == milestone_ || seconds < printed_at_ + kQuiet)) return;
    milestone_ = milestone;
    printed_at_ = seconds;
    print("torchtriage: " + line);
  } else if (line != shown_) {
    if (mid_line_) relay("\n");
    put(stream_, "\r" + styled(Style::dim, one_line(line, width_of(stream_) - 1)) + "\033[K");
    shown_ = line;
  }
}

void Console::clear() {
  if (!std::exchange(shown_, "").empty()) put(stream_, "\r\033[K");
}

}  // namespace torchtriage
