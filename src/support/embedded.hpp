#pragma once

#include <map>
#include <string_view>

namespace torchtriage {

/// Text files compiled into the binary by CMake's embed_files(): contents by relative path.
using EmbeddedFiles = std::map<std::string_view, std::string_view>;

}  // namespace torchtriage
