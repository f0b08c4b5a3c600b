#pragma once

#include <chrono>

namespace torchtriage {

using Seconds = std::chrono::duration<double>;

}  // namespace torchtriage
