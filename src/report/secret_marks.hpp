#pragma once

#include "report/redact.hpp"
#include "support/files.hpp"

namespace torchtriage {

// A later command may lack the variables that tell what is secret in an output folder. So the run leaves a hash of each
// secret that the folder holds anyway, by which the later command finds it there.

inline constexpr const char* kSecretMarksName = ".secrets";

/// Marks the redactor's secrets that the folder holds. If it holds none, no file is written.
void mark_secrets(const fs::path& folder, const Redactor& redact);

/// Teaches the redactor the secrets that were marked in the folder.
void recall_secrets(const fs::path& folder, Redactor& redact);

}  // namespace torchtriage
