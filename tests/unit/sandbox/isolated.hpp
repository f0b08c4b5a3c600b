#pragma once

#include "helpers.hpp"
#include "sandbox/protection.hpp"

namespace torchtriage {

/// Each test skips where the machine lacks what it checks. machines_test.cpp runs them again on poorer machines.
class Isolated : public testing::Test {
 protected:
  Isolated() {
    write_file(project / "checkpoint", "old");
    write_file(project / "logs/first", "old");
    fs::create_directory(shared);
  }

  [[nodiscard]] Command command(const std::string& script) const {
    Command result = shell(script, project);
    result.isolation = Isolation{.shared = {shared}, .disposable = {project}};
    return result;
  }

  const Protection& protection = available_protection();
  TemporaryFolder root{"/tmp"};
  fs::path project = root.path() / "odd name,with:marks";
  fs::path shared = project / "out";
};

}  // namespace torchtriage
