#pragma once

#include "batch/plan.hpp"

namespace torchtriage {

/// A hash that changes when the programs of a plan do: the source and settings files in the jobs' folders, on their
/// PYTHONPATH and beside their scripts, the files of that kind that the commands name, and the installed packages.
/// Empty if there are too many files to tell.
std::string stamp_of_programs(const Plan& plan);

}  // namespace torchtriage
