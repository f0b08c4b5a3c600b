#pragma once

#include "symptom/symptom.hpp"

namespace torchtriage {

// Each has a file of its own name.
extern const SymptomKind kHang;
extern const SymptomKind kMeasuredDifference;
extern const SymptomKind kFailedAssertion;
extern const SymptomKind kDeviceFault;
extern const SymptomKind kFixedSize;
extern const SymptomKind kGreaterCost;
extern const SymptomKind kOwnTest;
extern const SymptomKind kSignature;

/// How long the repro of a hang gives the compiler.
inline constexpr std::chrono::seconds kHangLimit{30};

/// How often a trial of a hang has its stack sampled.
inline constexpr Seconds kSampleInterval{0.25};

/// A pattern for how CUDA names an error that poisons its context, if the failure is one. Such an error is reported
/// by whichever call comes next, so nothing else about it is to be trusted.
std::string device_fault_in(const Failure& failure);

/// Whether the failure is an access to a stray address, which faults or not by what was allocated before.
bool may_be_stray_access(const Failure& failure);

}  // namespace torchtriage
