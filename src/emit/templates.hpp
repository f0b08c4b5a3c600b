#pragma once

#include <string>
#include <string_view>

#include <fmt/format.h>

#include "support/embedded.hpp"

namespace torchtriage {

const EmbeddedFiles& repro_templates();

/// Fills a file of repro_templates/ with fmt::arg() values.
template <class... Fields>
std::string fill_template(std::string_view name, const Fields&... fields) {
  return fmt::vformat(repro_templates().at(name), fmt::make_format_args(fields...));
}

}  // namespace torchtriage
