#pragma once

#include "report/report.hpp"

namespace torchtriage {

/// Why a repro with this text goes into no draft, summary or shared copy, as in "it holds much of your source".
/// Empty if it may.
std::string why_private(const Finding& finding, std::string_view repro);

/// The strings in a repro that read like a record of the user's.
std::vector<std::string> data_strings_in(const Finding& finding, std::string_view repro);

}  // namespace torchtriage
