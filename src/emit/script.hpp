#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace torchtriage {

/// The text of a repro, and the data files that it loads, by the names that it loads them under.
struct Script {
  std::string text;
  std::map<std::string, std::filesystem::path> files;

  bool operator==(const Script&) const = default;
};

/// A hash of the text and of which data it loads. It does not depend on the folders that the data lies in.
std::string identity_of(const Script& script);

}  // namespace torchtriage
