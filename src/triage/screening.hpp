#pragma once

#include "lab/lab.hpp"
#include "report/report.hpp"
#include "triage/options.hpp"

namespace torchtriage {

/// How far the job's graphs could be looked at.
struct Screened {
  /// Each graph counts as the call that compiled it.
  std::optional<Coverage> coverage;
  /// Why any graph was not measured.
  std::vector<std::string> notes;
  /// What was asked for and could not be done.
  std::vector<std::string> incomplete;
  /// Whose fault it is if the user's test accepts the program.
  std::optional<Blame> blame;
};

/// Looks for what --check-speed, --check-memory and --test ask for, by trials on the captured graphs, and notes what it
/// finds in the capture's folder. The user's own run is not slowed. Throws Interrupted.
Screened screen(const Job& job, const Capture& capture, Seconds took, Lab& lab);

/// Puts into the first report what only the screening knows.
Report with_screening(Report report, const Screened& screened);

/// The job's test as a line of shell that runs anywhere, and lacks only the script's path.
std::string test_line(const Job& job);

}  // namespace torchtriage
