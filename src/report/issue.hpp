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
std::string issue_text(const Finding& finding, const Target& target, const Attachments& files,
                       const Redactor& redactor);

/// A stored draft, which the user may have added to, made fit to share: cleaned, without a private repro unless
/// `any_repro`, and without the claim that its repro fails if that had to be rewritten.
std::string shareable_draft(const std::string& draft, const Finding& finding, const Redactor& redact, bool any_repro);

/// Whether a draft quotes this text as its repro. Nothing if it has no exact quote of any.
std::optional<bool> quotes_repro(const std::string& draft, const std::string& repro);

/// A traceback without the folders that only this machine has.
std::string without_local_folders(std::string text);

}  // namespace torchtriage
