#pragma once

#include "report/redact.hpp"
#include "report/report.hpp"

namespace torchtriage {

/// The most that GitHub takes as the body of an issue. It counts characters, so as many bytes always fit.
inline constexpr std::size_t kLongestIssue = 65536;

/// The files that a draft quotes.
struct Attachments {
  std::string repro;
  std::string log;
  std::string versions;
};

/// A draft for PyTorch's torch.compile bug form.
std::string issue_text(const Finding& finding, const Target& target, const Attachments& files, const Redactor& redact);

/// A traceback without the folders that only this machine has.
std::string without_local_folders(std::string text);

}  // namespace torchtriage
