#pragma once

#include <stdexcept>

namespace torchtriage {

/// The user asked for something that cannot be done. Ends the program with status 2; any other exception gives 3.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Thrown by whatever waits, once a signal has asked torchtriage to stop.
struct Interrupted : std::exception {};

}  // namespace torchtriage
