#pragma once

#include <map>
#include <set>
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

  // A secret that has been learned is also removed where nothing around it shows that it is one.

  /// From the variables whose names or values suggest a secret.
  void learn(const std::map<std::string, std::string>& environment);
  /// From the words of a command, as in `--token x` or `API_KEY=x`.
  void learn(const std::vector<std::string>& command);
  /// From a message or a line of shell.
  void learn(std::string_view text);
  void add_secret(std::string_view secret);

  [[nodiscard]] bool knows_secrets() const { return !secrets_.empty(); }
  /// The learned secrets in a text, and long parts of them, as views of it.
  [[nodiscard]] std::vector<std::string_view> known_secrets_in(std::string_view text) const;

  [[nodiscard]] std::string operator()(std::string_view text) const;
  /// For text such as a signature, where numbers and quotes were taken out of a secret: the single words of these go
  /// too.
  [[nodiscard]] std::string word_by_word(std::string_view text, const std::vector<std::string_view>& secrets) const;

 private:
  using Strings = std::set<std::string, std::less<>>;

  Identity identity_;
  Strings secrets_;
  /// Every stretch of a fixed length in their runs of letters and digits. Escaping, wrapping and cutting leave these.
  Strings stretches_;
};

}  // namespace torchtriage
