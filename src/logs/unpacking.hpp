#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace torchtriage::stored {

/// Gives the next bytes of a file, which are valid until the next call, and none at its end.
using Bytes = std::function<std::string_view()>;

/// Compressed data or an archive that is cut short, corrupt or encrypted.
struct Damage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Hands the bytes of a file to `read`. `-` is stdin. A UsageError, its own or that of `read`, names the file.
void read_blocks(const std::string& file, const std::function<void(const Bytes&)>& read);

/// Hands each file within to `visit`, uncompressed, with its path below the archives around it. A file that is no
/// archive is handed over itself, with an empty path. Throws Damage, and UsageError past the limits of size and
/// nesting.
void unpack(const Bytes& bytes, const std::function<void(const std::string& path, const Bytes&)>& visit);

}  // namespace torchtriage::stored
