#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace torchtriage {

/// Without their line ends.
std::vector<std::string_view> lines_of(std::string_view text);

std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// "1 job" or "3 jobs".
std::string counted(std::size_t count, std::string_view noun);

std::string replace_all(std::string_view text, std::string_view part, std::string_view replacement);

/// Replaces `word` wherever it is a whole identifier.
std::string replace_word(std::string_view text, std::string_view word, std::string_view replacement);

/// Whether `word` stands in the text as a whole identifier or dotted name.
bool mentions(std::string_view text, std::string_view word);

/// Cuts valid UTF-8 to at most `size` bytes, ending in "..." if anything was lost. Control characters become spaces.
std::string one_line(std::string_view text, std::size_t size);

/// A word that a POSIX shell reads back as this text.
std::string shell_quote(std::string_view text);

/// A Python string literal for this text.
std::string python_quote(std::string_view text);

/// 32 hexadecimal digits that are the same in every build.
std::string stable_hash(std::string_view text);

}  // namespace torchtriage
