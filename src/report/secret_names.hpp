#pragma once

#include <string_view>
#include <vector>

namespace torchtriage {

/// Anything shorter turns up by chance.
inline constexpr std::size_t kShortestSecret = 6;
/// For a value that is plainly given as a password, or quoted as data.
inline constexpr std::size_t kShortestPassword = 3;

/// Whether the value of a variable or option is a secret by its name, as with HF_TOKEN or --api-key.
bool is_secret_setting(std::string_view name, std::string_view value);

/// The values that a text gives to names of secrets, in code, dicts, JSON, YAML, headers, URLs and command lines.
/// They are views of the text.
std::vector<std::string_view> named_secrets_in(std::string_view text);

}  // namespace torchtriage
