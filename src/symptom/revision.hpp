#pragma once

#include "classify/failure.hpp"

// A log suggests a class, and an experiment can contradict it.

namespace torchtriage {

/// Seen to happen without the compiler too.
Failure as_the_users(Failure failure);
/// Seen to go away without the compiler.
Failure as_the_compilers(Failure failure);
/// Traced to a compiled call that gave a wrong result.
Failure as_caused_by(Failure failure, const Failure& wrong_call);

/// Raised while a compiled package ran, where no code of the user's is.
Failure as_raised_by_a_package(Failure failure);

}  // namespace torchtriage
