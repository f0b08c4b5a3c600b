#pragma once

#include <string_view>

#include "capture/records.hpp"

namespace torchtriage {

/// Whether stand-ins for values hold made-up data, or the data that the program computed where it is at hand.
enum class Data { synthetic, real };

/// Takes over the sizes, layout and data of a real value. Formulas and marks stay. Saved files lie in `folder`.
void adopt_value(Value& value, const Description& description, const fs::path& folder, Data data);

/// Where real data is wanted and none is at hand, random numbers come closer to it than ones.
void vary_data(Value& value, Data data);

/// Updates a program from the report of its probe: one JSON line for each value.
void adopt_probe(Program& program, std::string_view report, const fs::path& folder, Data data);

}  // namespace torchtriage
