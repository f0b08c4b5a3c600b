#include "capture/notes.hpp"

#include <fmt/format.h>

#include "capture/source_forms.hpp"
#include "classify/wording.hpp"

namespace torchtriage {

void note_failure(const Site& site, FailureClass kind, const std::string& message) {
  append_note(site.process->folder / "events.jsonl",
              {{.graph = site.graph, .activity = site.activity, .call = site.call}, kind, message});
}

Failure failure_to_look_for(FailureClass kind) {
  Failure failure{.kind = kind, .fatal = false, .next_step = next_step_for(kind)};
  classification::sign(failure, "", "");
  return failure;
}

std::vector<Noted> noted_in(const Capture& capture) {
  std::vector<Noted> all;
  for (const ProcessLog& process : capture.processes()) {
    for (const NoteRecord& note : process.records.notes) {
      const Site site{&process, note.graph, note.activity, note.call};
      Failure failure = failure_to_look_for(note.kind);
      failure.phase = note.activity == Activity::backward ? Phase::backward : Phase::forward;
      failure.message = note.message;
      failure.evidence = fmt::format("{} (graph {})", note.message, note.graph);
      failure.user_line = compiled_function(site);
      all.push_back({std::move(failure), site});
    }
  }
  return all;
}

}  // namespace torchtriage
