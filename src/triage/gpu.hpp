#pragma once

#include "triage/reducer.hpp"
#include "triage/session.hpp"

namespace torchtriage {

/// A pattern for how CUDA names an error that poisons its context, if the failure is one. Such an error is reported
/// by whichever call comes next, so nothing else about it is to be trusted.
std::string cuda_fault_in(const Failure& failure);

/// How many trials fit in the free memory of the GPU, if the programs use one.
std::optional<unsigned> room_on_gpu(const Forms& forms);

/// For a verified repro on a GPU: tries it on the CPU, and has compute-sanitizer look at a memory fault.
/// Throws SearchStopped on an interrupt.
void examine_on_gpu(Session& session, Finding& finding, Trials& trials);

}  // namespace torchtriage
