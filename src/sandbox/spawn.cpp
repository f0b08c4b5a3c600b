// The only file that includes Boost.Process, which is slow to compile.
#include "sandbox/spawn.hpp"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <utility>

#if __has_include(<boost/process/v1/child.hpp>)
#include <boost/process/v1/child.hpp>
#include <boost/process/v1/error.hpp>
#include <boost/process/v1/extend.hpp>
namespace bp = boost::process::v1;
#else
#include <boost/process/child.hpp>
#include <boost/process/error.hpp>
#include <boost/process/extend.hpp>
namespace bp = boost::process;
#endif

namespace torchtriage::sandbox {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1, nullptr);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

/// Hands Boost.Process a command line that is known only in the child, once its mounts are made.
class LateInvocation : public bp::extend::handler {
 public:
  LateInvocation(const std::function<Invocation()>& prepare, pid_t& pid) : prepare_(prepare), pid_(pid) {}

  template <typename Executor>
  void on_exec_setup(Executor& executor) {
    try {
      invocation_ = prepare_();
    } catch (const std::exception& error) {
      dprintf(STDERR_FILENO, "%s\n", error.what());
      _exit(1);
    }
    for (const auto& [name, value] : invocation_.environment) variables_.emplace_back(name).append("=").append(value);
    argv_ = pointers_to(invocation_.argv);
    environment_ = pointers_to(variables_);
    executor.exe = invocation_.program.c_str();
    executor.cmd_line = argv_.data();
    executor.env = environment_.data();
  }

  template <typename Executor>
  void on_success(Executor& executor) const {
    pid_ = executor.pid;
  }

  template <typename Executor>
  void on_error(Executor& executor, const std::error_code& /*error*/) const {
    pid_ = executor.pid;
  }

 private:
  const std::function<Invocation()>& prepare_;
  pid_t& pid_;
  Invocation invocation_;
  std::vector<std::string> variables_;
  std::vector<char*> argv_;
  std::vector<char*> environment_;
};

}  // namespace

Spawned spawn(const std::function<Invocation()>& prepare) {
  // The child must not run this program's handlers, nor die of a Ctrl-C before it has left our process group.
  sigset_t all{};
  sigset_t previous{};
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &previous);
  Spawned spawned;
  bp::child(LateInvocation(prepare, spawned.pid), spawned.error).detach();
  sigprocmask(SIG_SETMASK, &previous, nullptr);
  return spawned;
}

}  // namespace torchtriage::sandbox
