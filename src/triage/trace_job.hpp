#pragma once

#include "logs/trace_log.hpp"
#include "triage/job.hpp"

namespace torchtriage {

/// Replays the graphs that failed in a trace, in the sandbox, and triages those that fail again in the same way. The
/// job's command is only its interpreter. Returns nothing if it was interrupted before the replay ended.
std::optional<Report> run_trace(const OutputFolder& folder, Job job, const std::vector<TracedError>& errors,
                                Effort effort, Console& console);

/// PyTorch's script for a graph, without the folders and logs of the job that it came from.
std::string replay_script(const std::string& script);

/// The findings of the replay that the trace has too, and then one for each error of the trace that it lacks.
std::vector<Finding> as_in_the_trace(const std::vector<Finding>& replayed, const std::vector<TracedError>& errors,
                                     const Target& target);

}  // namespace torchtriage
