#pragma once

#include <string_view>
#include <vector>

namespace torchtriage {

/// The parts of a text that are secrets by their own shape, whatever they are called: a service's token, a private key,
/// the password in a URL, or a long run of random letters and digits. They are views of the text, and can overlap.
std::vector<std::string_view> shaped_secrets_in(std::string_view text);

}  // namespace torchtriage
