#pragma once

#include <string>
#include <string_view>

namespace torchtriage::stored {

/// Undoes the escapes that Python, JSON and Go share, and syslog's for control characters, such as `#012`.
std::string unescaped(std::string_view text);

}  // namespace torchtriage::stored
