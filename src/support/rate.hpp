#pragma once

namespace torchtriage {

/// How often a script failed in the way sought.
struct Rate {
  int failed = 0;
  int runs = 0;
};

}  // namespace torchtriage
