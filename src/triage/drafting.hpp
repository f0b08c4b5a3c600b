#pragma once

#include <memory>

#include "lab/lab.hpp"
#include "report/redact.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {

/// Writes the drafts of bug reports in one output folder.
class Drafter {
 public:
  Drafter(Lab& lab, const OutputFolder& folder, const Redactor& redact) : lab_(lab), folder_(folder), redact_(redact) {}

  /// Has the worker run collect_env in the background, unless the folder has its output or it has been asked already.
  void ask_for_versions();

  /// The finding with its issue.md, if the compiler is to blame for it and it is not known.
  Finding with_draft(Finding finding, std::size_t index, const Target& target);

 private:
  void collect_versions();

  Lab& lab_;
  const OutputFolder& folder_;
  const Redactor& redact_;
  std::unique_ptr<Running> versions_;
};

/// Writes the draft again, with the versions that the folder has.
Finding redrafted(Finding finding, std::size_t index, const Target& target, const OutputFolder& out,
                  const Redactor& redact);

}  // namespace torchtriage
