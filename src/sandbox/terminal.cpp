#include "sandbox/terminal.hpp"

#include <cstdlib>

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

namespace torchtriage::sandbox {

Pipe make_channel_like(int stream) {
  termios modes{};
  const int opened = tcgetattr(stream, &modes) == 0 ? posix_openpt(O_RDWR | O_NOCTTY) : -1;
  if (opened < 0) return make_pipe();
  Descriptor reader = adopt(opened);
  const int peer = unlockpt(reader.get()) == 0 ? open(ptsname(reader.get()), O_RDWR | O_NOCTTY) : -1;
  if (peer < 0) return make_pipe();
  // The real terminal adds the carriage returns, so the log gets none.
  modes.c_oflag &= ~static_cast<tcflag_t>(OPOST);
  tcsetattr(peer, TCSANOW, &modes);
  follow_size(reader, stream);
  return {std::move(reader), adopt(peer)};
}

bool follow_size(const Descriptor& reader, int stream) {
  winsize ours{};
  winsize theirs{};
  if (ioctl(reader.get(), TIOCGWINSZ, &theirs) != 0 || ioctl(stream, TIOCGWINSZ, &ours) != 0) return false;
  if (ours.ws_row == theirs.ws_row && ours.ws_col == theirs.ws_col) return false;
  return ioctl(reader.get(), TIOCSWINSZ, &ours) == 0;
}

}  // namespace torchtriage::sandbox
