#include "symptom/revision.hpp"

#include "classify/classifier.hpp"

namespace torchtriage {
namespace {

using enum FailureClass;

Failure as(FailureClass kind, Failure failure) {
  failure.kind = kind;
  failure.next_step = next_step_for(kind);
  return failure;
}

}  // namespace

Failure as_the_users(Failure failure) {
  return failure.kind == dynamo_error ? as(user_error, std::move(failure)) : std::move(failure);
}

Failure as_the_compilers(Failure failure) {
  const FailureClass kind = failure.exception == "AssertionError" ? wrong_result : runtime_error;
  return failure.kind == user_error ? as(kind, std::move(failure)) : std::move(failure);
}

Failure as_caused_by(Failure failure, const Failure& wrong_call) {
  failure.phase = wrong_call.phase;
  failure.difference = wrong_call.difference;
  return as(wrong_result, std::move(failure));
}

Failure as_raised_by_a_package(Failure failure) {
  if (failure.kind == user_error) failure.kind = runtime_error;
  failure.next_step = "Run torchtriage on the file that torch.export.save wrote, to get a repro.";
  return failure;
}

}  // namespace torchtriage
