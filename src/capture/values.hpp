#pragma once

#include <functional>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include "minimizer/graph/program.hpp"
#include "support/files.hpp"

namespace torchtriage {

/// Whether stand-ins for values hold made-up data, or the data that the program computed where it is at hand.
enum class Data { synthetic, real };

/// Reads the agent's description of a value. Its formulas are still the compiler's.
Value read_value(const nlohmann::json& description);

/// Takes over the sizes, layout and data of a real value. Formulas and marks stay. Saved files lie in `folder`.
void adopt_value(Value& value, const nlohmann::json& description, const fs::path& folder, Data data);

/// Where real data is wanted and none is at hand, random numbers come closer to it than ones.
void vary_data(Value& value, Data data);

/// Updates a program from the report of its probe: one JSON line for each value.
void adopt_probe(Program& program, std::string_view report, const fs::path& folder, Data data);

}  // namespace torchtriage
