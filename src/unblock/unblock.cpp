#include "unblock/unblock.hpp"

#include <algorithm>

#include "capture/questions.hpp"
#include "classify/traits.hpp"
#include "explain/experiments.hpp"
#include "oracle/repeats.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"
#include "triage/reopening.hpp"
#include "triage/saved_progress.hpp"
#include "unblock/choice.hpp"

namespace torchtriage {
namespace {

bool is_the_compilers(const Finding& finding) { return finding.blame == Blame::compiler; }

class Unblocker {
 public:
  Unblocker(const OutputFolder& folder, const Report& stored, Effort effort, Console& console)
      : folder_(folder),
        stored_(stored),
        effort_(effort),
        job_(folder.read_job()),
        capture_(folder.capture()),
        lab_(lab_setup_for(job_, effort)),
        progress_(folder, stored, console),
        reruns_(lab_, capture_, Seconds(stored.target.seconds.value_or(0)), folder.state()),
        project_(lab_, job_.folder) {
    if (job_.is_ours()) throw UsageError("a saved model or a trace has no code of yours to patch");
    if (const auto obstacle = lab_.facilities().no_reruns)
      throw UsageError("the job cannot be run again to test a patch: " + obstacle->detail);
    lab_.on_wait([this] { progress_.show_status(); });
    if (Capture::uses_inductor(folder.capture())) lab_.expect_inductor();
  }

  Report run() {
    // Only these have all that the first run told of each failure.
    const std::vector<Finding> findings = reopened(stored_, folder_, job_, capture_, folder_.redactor(job_.command));
    for (std::size_t i = 0; i < findings.size(); ++i) {
      if (!is_the_compilers(findings[i])) continue;
      Finding finding = stored_.findings[i];
      finding.unblock = for_one(findings[i], i);
      progress_.save(i, finding);
    }
    return progress_.close();
  }

 private:
  std::vector<std::string> workarounds_for(const Finding& finding) {
    if (finding.explanation) return finding.explanation->workarounds;
    if (!has_verified_repro(finding)) return {};
    progress_.begin("", "trying flags and arguments on the repro");
    try {
      Bench bench(lab_, finding, folder_.name(), effort_.jobs, deadline_);
      return find_workarounds(bench, ablate(bench));
    } catch (const SearchStopped&) {
      return {};
    } catch (const UsageError& error) {
      progress_.note(error.what());
      return {};
    }
  }

  Unblocked for_one(const Finding& finding, std::size_t index) {
    if (const Sign sign = traits_of(finding.failure).sign; sign == Sign::cost || sign == Sign::own_test)
      return {.no_patch = "a run of the job does not show this failure, so it cannot test a patch", .is_unsure = true};
    const auto site = capture_.locate(finding.failure);
    if (!site) return {.no_patch = "the agent recorded nothing of it"};
    lab_.use(site->process->interpreter);
    Clues clues = clues_to(finding, *site, project_);
    if (clues.files.empty()) return {.no_patch = "it passed through no Python file in " + job_.folder.string()};
    std::optional<std::vector<std::string>> workarounds;
    clues.workarounds = [&] { return workarounds ? *workarounds : workarounds.emplace(workarounds_for(finding)); };

    const Blocked blocked{finding.failure,
                          *site,
                          stored_,
                          {job_.graph_breaks},
                          calling_processes(capture_),
                          finding.flaky ? misses_for(*finding.flaky) : 1};
    // The shell's variables, or the files, may have changed since the run. Then any patch would seem to work.
    progress_.begin("", "running the job as it is");
    if (const Tryout unpatched = try_out(reruns_, blocked, {}); !is_seen(unpatched.works, false)) {
      return {
          .no_patch =
              is_seen(unpatched.works, true)
                  ? "the job does not fail now, so it cannot test a patch. Are its variables and files as they were?"
                  : "without a patch, " + unpatched.problem,
          .is_unsure = true};
    }

    const auto try_it = [&](const Remedy& remedy) {
      progress_.begin("", "trying " + replace_all(remedy.change, ":", " line "));
      return try_out(reruns_, blocked, project_.with(remedy.edits));
    };
    deadline_ = lab_.now() + std::chrono::duration_cast<Lab::Clock::duration>(effort_.budget);
    const Choice choice = choose_remedy(clues, remedy_kinds(), try_it, [&] { return lab_.now() < deadline_; });
    if (!choice.best) {
      return {.no_patch = choice.doubt ? choice.doubt->detail : "none of the changes that were tried avoids it",
              .is_unsure = choice.doubt.has_value(),
              .tried = choice.tried};
    }
    const auto& [remedy, tryout] = *choice.best;
    const fs::path beside =
        finding.repro ? fs::path(finding.repro->python) : OutputFolder::place_of(index) / "repro.py";
    return {.patch = folder_.write_beside(beside, "unblock.patch", project_.patch(remedy.edits)),
            .kind = remedy.kind,
            .change = remedy.change,
            .share_compiled = tryout.share,
            .uses_inductor = tryout.uses_inductor,
            .results_checked = tryout.results_checked,
            .ran_to_the_end = tryout.ran_to_the_end,
            .tried = choice.tried};
  }

  const OutputFolder& folder_;
  const Report& stored_;
  Effort effort_;
  Job job_;
  Capture capture_;
  MachineLab lab_;
  SavedProgress progress_;
  Reruns reruns_;
  Project project_;
  /// When the present failure's budget runs out.
  Lab::Clock::time_point deadline_;
};

}  // namespace

Report unblock(const OutputFolder& folder, Effort effort, Console& console) {
  const Report stored = OutputFolder::read_report(folder.name());
  if (std::ranges::none_of(stored.findings, is_the_compilers))
    throw UsageError(folder.name().string() + " holds no failure that the compiler is to blame for");
  if (!fs::exists(folder.capture()) || !fs::exists(folder.log()))
    throw UsageError(folder.name().string() +
                     " lacks output.log or state/, as a shared copy does. Use the run's own folder");
  return Unblocker(folder, stored, effort, console).run();
}

}  // namespace torchtriage
