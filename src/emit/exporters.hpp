#pragma once

#include "emit/layout.hpp"

namespace torchtriage {

/// The statements that give the program's exporter a module called Model, which takes these variables.
Lines export_steps(const Program& program, const std::vector<std::string>& arguments);

}  // namespace torchtriage
