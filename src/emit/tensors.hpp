#pragma once

#include <string>
#include <vector>

#include "minimizer/graph/value.hpp"

namespace torchtriage {

/// An expression that makes the tensor. Saved data is loaded from `file`.
std::string tensor_source(const Value& tensor, const std::string& file);

/// An expression for memory that is large enough for all of these aliased tensors.
std::string storage_source(const std::vector<const Value*>& tensors);

/// An expression for an aliased tensor in the memory called `storage`, which was made for `first`.
std::string view_source(const Value& tensor, const std::string& file, const std::string& storage, const Value& first);

}  // namespace torchtriage
