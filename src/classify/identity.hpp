#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "classify/failure.hpp"

// What tells apart two failures that have one signature.

namespace torchtriage {

/// A function's name and the shape of its line: the same when the line moves, or its variables and numbers change.
std::string spot_of(const SourceLine& line);

/// Whether two reports are of one failure. A report that does not say where it happened may repeat one that does.
bool is_same_failure(const Failure& one, const Failure& other);

/// False if `title`, which was some failure's message, names another cause or function than this failure's does.
bool fits_title(const Failure& failure, std::string_view title);

/// Whether it stands for the part of a log that there was no room to read, and so for any failure at all.
bool stands_for_unread(const Failure& failure);

/// Whether it may be the way in which the program noticed a wrong result.
bool may_be_a_wrong_value(const Failure& failure);

/// The classes that experiments can give it in place of the one that it has.
std::vector<FailureClass> later_classes(const Failure& failure);

namespace classification {

/// The detail of a failure with this summary and whole message. Empty where the signature says it all.
std::string detail_of(std::string_view summary, std::string_view message);

/// Sets the spot of a failure whose class is known, if its fix lies in the code at `line`.
void place(Failure& failure, const std::optional<SourceLine>& line);

/// The failure that stands for reports which were dropped.
Failure unread_reports();

}  // namespace classification
}  // namespace torchtriage
