#include "capture/cells.hpp"

#include <algorithm>

#include "capture/echoes.hpp"
#include "capture/uncaught.hpp"
#include "classify/identity.hpp"

namespace torchtriage {

void tie_to_cells(std::vector<Failure>& failures, const Capture& capture, const Ending& ending) {
  Echoes echoes;
  std::vector<Failure> recorded;
  for (const ProcessLog& process : capture.processes()) {
    for (const ErrorRecord& cell : process.records.failed_cells) {
      Failure failure = classify(cell.traceback, Ending{.exit_code = 1}).at(0);
      echoes.add(failure, cell.traceback);
      // A notebook can be told to go on after an error, and only its last can have ended the run.
      const bool ended_it = ending.exit_code != 0 && &cell == &process.records.failed_cells.back();
      const auto is_it = [&](const Failure& other) { return is_same_failure(other, failure); };
      if ((ended_it || is_compile_error(failure, process, cell)) && std::ranges::none_of(recorded, is_it))
        recorded.push_back(std::move(failure));
    }
  }
  if (recorded.empty()) return;
  const std::string status_only = classify("", Ending{.exit_code = 1}).at(0).signature;
  std::erase_if(failures, [&](const Failure& printed) {
    return printed.signature == status_only || printed.exception.ends_with("ExecutionError") || echoes.holds(printed);
  });
  failures.insert(failures.begin(), recorded.begin(), recorded.end());
}

}  // namespace torchtriage
