#pragma once

#include <functional>
#include <vector>

#include "triage/inquiry.hpp"

namespace torchtriage {

/// Deals with each unfinished finding: recognizes it, settles it or investigates it. Those that turn out to be one bug
/// become one. `save_all` gets the whole list whenever its order or length has changed.
std::vector<Finding> triage(const Inquiry& inquiry, std::vector<Finding> findings,
                            const std::function<void(const std::vector<Finding>&)>& save_all);

}  // namespace torchtriage
