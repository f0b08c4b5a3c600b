#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace torchtriage {

/// Takes home folders, user and host names and secrets out of text that is meant for pasting. What stands in their
/// place is a plain word, so that code and JSON stay well-formed.
class Redactor {
 public:
  struct Identity {
    std::vector<std::string> homes;
    std::vector<std::string> users;
    std::vector<std::string> hosts;
  };

  Redactor(Identity identity, const std::map<std::string, std::string>& environment);
  static Redactor for_this_machine(const std::map<std::string, std::string>& environment);

  /// Remembers the values of the variables whose names suggest a secret.
  void learn(const std::map<std::string, std::string>& environment);
  /// Remembers what a command line passes as a secret, as in `--token x` or `API_KEY=x`.
  void learn(std::string_view command);

  [[nodiscard]] std::string operator()(std::string_view text) const;

 private:
  void add_secret(std::string secret);

  Identity identity_;
  /// Longest first.
  std::vector<std::string> secrets_;
};

}  // namespace torchtriage
