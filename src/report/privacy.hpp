#pragma once

#include "emit/script.hpp"
#include "report/redact.hpp"
#include "report/report.hpp"

namespace torchtriage {

/// Why a repro with this text goes into no draft, summary or shared copy, as in "it holds much of your source".
/// Empty if it may.
std::string why_private(const Finding& finding, std::string_view repro);

/// Notes the data that the finding's message quotes from a step of its search, and takes it out of the title. Later
/// steps make that data up, and then nothing else tells that it was the user's.
Finding with_data_noted(Finding finding, const std::string& form, const Script& step);

/// A line of the user's source, without the strings that read like a record of theirs.
std::string without_records(std::string line);

/// Also removes the finding's quoted data, and the strings in its repro that read like a record of the user's.
/// Without a repro, those that its message quotes.
Redactor without_data(Redactor redact, const Finding& finding, std::string_view repro);

}  // namespace torchtriage
