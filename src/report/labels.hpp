#pragma once

#include "report/report.hpp"

namespace torchtriage {

/// The labels that PyTorch's triage would give the bug, its module first. Empty unless the compiler is to blame.
std::vector<std::string> labels_for(const Finding& finding);

}  // namespace torchtriage
