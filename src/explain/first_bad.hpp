#pragma once

#include <functional>
#include <string>
#include <vector>

#include "report/report.hpp"

namespace torchtriage {

/// Whether one release of torch came before another. What follows the numbers, such as `+cu128`, does not count.
bool is_older(const std::string& one, const std::string& other);

/// Bisects releases, oldest first, of which the first passes and the last fails. `outcome` gives "fails", "passes" or
/// words for anything else. Such a release is stepped around, and one that is left between the two is `untested`.
Regression first_bad_of(std::vector<std::string> releases,
                        const std::function<std::string(const std::string&)>& outcome);

}  // namespace torchtriage
