#include "explain/first_bad.hpp"

#include <algorithm>
#include <array>

#include <re2/re2.h>

namespace torchtriage {
namespace {

std::array<int, 3> numbers_of(const std::string& release) {
  static const RE2 kNumber(R"((\d{1,6})\.?)");
  std::array<int, 3> numbers{};
  re2::StringPiece rest(release);
  for (int& number : numbers) RE2::Consume(&rest, kNumber, &number);
  return numbers;
}

}  // namespace

bool is_older(const std::string& one, const std::string& other) { return numbers_of(one) < numbers_of(other); }

Regression first_bad_of(std::vector<std::string> releases,
                        const std::function<std::string(const std::string&)>& outcome) {
  std::vector<std::string> untested;
  while (releases.size() > 2) {
    const auto middle = releases.begin() + std::ssize(releases) / 2;
    const std::string result = outcome(*middle);
    if (result == "fails") {
      releases.erase(middle + 1, releases.end());
    } else if (result == "passes") {
      releases.erase(releases.begin(), middle);
    } else {
      untested.push_back(*middle);
      releases.erase(middle);
    }
  }
  std::erase_if(untested, [&](const std::string& one) {
    return is_older(one, releases.front()) || is_older(releases.back(), one);
  });
  std::ranges::sort(untested, is_older);
  return {releases.front(), releases.back(), true, untested};
}

}  // namespace torchtriage
