#pragma once

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace torchtriage {

/// For the files that people read: fields stay in the order that they were written in.
using Json = nlohmann::ordered_json;

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class T, class Convert>
Json or_null(const std::optional<T>& value, const Convert& convert) {
  return value ? Json(convert(*value)) : Json();
}

template <class Range, class Convert>
Json array_of(const Range& values, const Convert& convert) {
  Json array = Json::array();
  for (const auto& value : values) array.push_back(convert(value));
  return array;
}

template <class T>
std::optional<T> optional_field(const Json& object, const char* key) {
  return object.contains(key) && !object[key].is_null() ? std::optional(object[key].get<T>()) : std::nullopt;
}

inline std::string text_field(const Json& object, const char* key) {
  return optional_field<std::string>(object, key).value_or("");
}

/// Bytes that are not UTF-8 are replaced. GitHub's runner would take ##[ for a command, so it is escaped.
std::string json_text(const Json& json);

// These are compiled once, since the parser takes longer to compile than most of our files.

/// Throws Json::exception, or UsageError if it is nested too deep.
Json parse_json(std::string_view text);
/// The same for what a person may have edited: it may hold comments as in C or in shell.
Json parse_commented_json(std::vector<std::string> lines);
/// Throws UsageError for nesting that could overflow the stack of the code that walks it.
void require_shallow(const nlohmann::json& value);
/// For what a child process printed. Text that is no JSON gives a discarded value.
nlohmann::json parse_answer(std::string_view text);

/// Hands the text of a file of the user's to `read`. Whatever is wrong with it becomes a UsageError that names it.
template <class Read>
auto read_users_file(const fs::path& file, const Read& read) {
  std::string text;
  try {
    text = read_file(file);
  } catch (const std::system_error& error) {
    throw UsageError(error.what());
  }
  try {
    return read(text);
  } catch (const Json::exception& error) {
    throw UsageError("cannot use " + file.string() + ": " + error.what());
  } catch (const UsageError& error) {
    throw UsageError("cannot use " + file.string() + ": " + error.what());
  }
}

/// Throws UsageError.
inline void require_format(const Json& stored, int latest) {
  if (stored.at("format").get<int>() > latest) throw UsageError("it was written by a later torchtriage");
}

}  // namespace torchtriage
