#pragma once

#include <vector>

#include "capture/capture.hpp"

namespace torchtriage {

/// Whether an error that nothing caught is the compiler's, and so a failure even if the job goes on to exit with 0.
/// A job may well shrug off the errors of its own code in a probe, a thread or a test. With compilation off, any
/// error counts in a process that would have compiled, or the compiler would be blamed for one that a pipe hides.
bool is_compile_error(const Failure& failure, const ProcessLog& process, const ErrorRecord& record);

/// The compile errors that ended a process or a thread, earliest first.
std::vector<Failure> uncaught_errors(const Capture& capture);

/// Whether the process was compiling or running compiled code when something other than its own exit ended it.
bool died_in_the_compiler(const ProcessLog& process);

/// What the records alone say of those deaths.
std::vector<Failure> recorded_deaths(const Capture& capture);

/// The crash that a process printed. Its stack tells it from that of another process.
Failure crash_of(const ProcessLog& process);
bool have_one_stack(const Failure& one, const Failure& other);

/// A crash, a kill or a limit, as opposed to an exception.
bool is_death(const Failure& failure);

}  // namespace torchtriage
