#pragma once

#include <map>
#include <string>

namespace torchtriage {

/// All that a symptom or control knows, as named texts. It is stored with a repro and is part of each cached verdict's
/// key, and nothing else goes into a judgement. So `run`, `resume` and `verify` judge alike.
struct Spec {
  std::map<std::string, std::string> fields;

  /// A field that is missing is empty, or 0.
  [[nodiscard]] std::string text(const std::string& name) const;
  [[nodiscard]] double number(const std::string& name) const;
  [[nodiscard]] bool has(const std::string& name) const { return !text(name).empty(); }

  [[nodiscard]] Spec with(const std::string& name, const std::string& value) const;
  [[nodiscard]] Spec with(const std::string& name, double value) const;

  [[nodiscard]] std::string json() const;
  /// Throws UsageError.
  static Spec from_json(const std::string& text);

  bool operator==(const Spec&) const = default;
};

}  // namespace torchtriage
