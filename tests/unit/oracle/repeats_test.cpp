#include "oracle/repeats.hpp"

#include <cmath>

#include <gtest/gtest.h>

namespace torchtriage {
namespace {

TEST(Repeats, MakeALuckyPassRare) {
  for (int failed = 3; failed < 24; ++failed) {
    EXPECT_LT(std::pow(1 - failed / 24.0, misses_for({failed, 24})), 0.02) << failed;
  }
  EXPECT_LE(misses_for({8, 24}), 12);
}

}  // namespace
}  // namespace torchtriage
