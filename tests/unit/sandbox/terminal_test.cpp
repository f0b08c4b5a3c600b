#include <pty.h>

#include "helpers.hpp"

namespace torchtriage {
namespace {

/// What `script` writes to stdout and then to stderr, when it is run by a program whose stdout is a terminal, and whose
/// stderr is one unless `redirected`.
std::string output_at_terminal(const std::string& script, bool redirected = false) {
  const TemporaryFolder folder;
  int terminal = -1;
  const winsize size{.ws_row = 31, .ws_col = 97};
  const pid_t program = forkpty(&terminal, nullptr, nullptr, &size);
  if (program == 0) {
    if (redirected && std::freopen("/dev/null", "w", stderr) == nullptr) _exit(1);
    Command command = shell(script);
    command.input = Input::inherited;
    command.terminal = true;
    const Result result = run(command);
    write_file(folder.path() / "output", result.out + "|" + result.err);
    _exit(0);
  }
  EXPECT_EQ(wait_status(program), 0);
  close(terminal);
  return read_file(folder.path() / "output");
}

TEST(Terminal, EachStreamIsOneWhereOursIs) {
  const std::string script = "for n in 0 1 2; do test -t $n && echo $n; done; echo error >&2";
  EXPECT_EQ(output_at_terminal(script), "0\n1\n2\n|error\n");
  EXPECT_EQ(output_at_terminal(script, true), "0\n1\n|error\n");
}

TEST(Terminal, HasOurSizeAndFollowsIt) {
  EXPECT_EQ(output_at_terminal("stty size <&2; stty cols 50; until stty size <&2 | grep ' 50'; do sleep 0.05; done"),
            "31 97\n31 50\n|");
}

TEST(Terminal, LosesNoOutputAtTheEnd) { EXPECT_EQ(output_at_terminal("head -c 300000 /dev/zero").size(), 300'001U); }

}  // namespace
}  // namespace torchtriage
