#pragma once

#include "report/report.hpp"

namespace torchtriage {

/// The labels that PyTorch's triage would give the bug, its module first. Empty unless the compiler is to blame.
std::vector<std::string> labels_for(const Finding& finding);

/// The finding's, unless `explain` has since seen one of PyTorch's backends fail too.
std::string backend_at_fault(const Finding& finding);

}  // namespace torchtriage
