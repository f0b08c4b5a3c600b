#pragma once

#include "oracle/verdict_cache.hpp"
#include "report/redact.hpp"
#include "triage/drafting.hpp"
#include "triage/output_folder.hpp"
#include "triage/progress.hpp"
#include "triage/reruns.hpp"

namespace torchtriage {

/// What is given for the examination of one run's failures, and what it works with. It holds no result.
struct Inquiry {
  const Job& job;
  const Effort& effort;
  const Target& target;
  const Capture& capture;
  const OutputFolder& folder;
  const Redactor& redact;
  Lab& lab;
  Reruns& reruns;
  VerdictCache& cache;
  Drafter& drafter;
  Progress& progress;
};

}  // namespace torchtriage
