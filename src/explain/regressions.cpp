#include "explain/regressions.hpp"

#include <algorithm>
#include <bit>

#include <fmt/format.h>
#include <re2/re2.h>

#include "explain/first_bad.hpp"
#include "explain/release_store.hpp"
#include "explain/releases.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"
#include "triage/drafting.hpp"
#include "triage/saved_progress.hpp"

namespace torchtriage {
namespace {

/// Hands each finding to `examine`, and saves it with a new draft.
Report revise(const OutputFolder& folder, MachineLab& lab, Console& console,
              const std::function<Finding(Finding, const Target&, Progress&)>& examine) {
  const Report stored = OutputFolder::read_report(folder.name());
  const Redactor redact = folder.redactor(stored.target.command);
  SavedProgress progress(folder, stored, console);
  lab.on_wait([&] { progress.show_status(); });
  for (std::size_t i = 0; i < stored.findings.size(); ++i) {
    const Finding finding = examine(stored.findings[i], stored.target, progress);
    // A draft has the versions of the release that fails, which were collected when it was first written.
    progress.save(i, finding.issue.empty() ? finding : redrafted(finding, i, stored.target, folder, redact));
  }
  lab.on_wait([] {});
  return progress.close();
}

std::vector<std::string> packages_for(const Report& report) {
  static const RE2 kPackage(R"(the package (\w[\w.-]*(?:==[\w.+!]+)?))");
  // Old releases of Inductor import both, and list neither.
  std::vector<std::string> packages{"numpy", "setuptools"};
  for (const Finding& finding : report.findings) {
    for (const std::string& need : finding.repro.value_or(Repro{}).needs) {
      if (std::string name; RE2::FullMatch(need, kPackage, &name) && std::ranges::count(packages, name) == 0)
        packages.push_back(name);
    }
  }
  return packages;
}

/// From the good release to the one that was seen to fail.
std::vector<std::string> releases_between(ReleaseStore& store, const std::string& good, const std::string& bad) {
  std::vector<std::string> releases = store.releases();
  std::erase_if(releases, [&](const std::string& one) { return is_older(one, good) || !is_older(one, bad); });
  if (releases.empty() || is_older(good, releases[0]))
    throw UsageError("pip finds no torch " + good + " for this Python" +
                     (releases.empty() ? "" : ". It has " + join(releases, ", ")));
  releases.push_back(bad);
  return releases;
}

void announce(ReleaseStore& store, const std::vector<std::string>& releases, Console& console) {
  const auto is_missing = [&](const std::string& one) { return !store.has(one); };
  const std::size_t missing = std::count_if(releases.begin(), releases.end() - 1, is_missing);
  if (missing == 0) return;
  const std::string& sample = *std::find_if(releases.rbegin() + 1, releases.rend(), is_missing);
  const std::size_t needed = std::min<std::size_t>(missing, 1 + std::bit_width(releases.size() - 2));
  console.print(fmt::format("torchtriage: a repro needs up to {} to be installed, each a download like that of {}: {}",
                            counted(needed, "release"), sample, store.download_size(sample)));
}

}  // namespace

Report compare_with_baseline(const OutputFolder& folder, const Job& job, Console& console) {
  MachineLab lab(MachineLab::Setup{{job.memory, job.allow_network}});
  const std::vector<Interpreter> baseline = find_interpreters(lab, {job.baseline});
  return revise(folder, lab, console, [&](Finding finding, const Target& target, Progress& progress) {
    progress.begin("baseline", "running the repro under torch " + baseline[0].torch);
    finding.baseline = has_verified_repro(finding)
                           ? try_releases(lab, finding, folder.name(), baseline).at(0)
                           : Experiment{baseline[0].torch, baseline[0].python, "there is no verified repro to run"};
    if (finding.regression && finding.regression->is_bisected) return finding;
    finding.regression.reset();
    if (finding.baseline->outcome == "passes" && is_older(baseline[0].torch, target.torch))
      finding.regression = {baseline[0].torch, target.torch};
    return finding;
  });
}

Report bisect_releases(const OutputFolder& folder, const std::string& good, Console& console) {
  const Report stored = OutputFolder::read_report(folder.name());
  if (std::ranges::none_of(stored.findings, has_verified_repro))
    throw UsageError(folder.name().string() + " holds no verified repro");
  if (!RE2::FullMatch(good, R"(\d+\.\d+(?:\.\d+)?)") || !is_older(good, stored.target.torch))
    throw UsageError("--good needs a release before " + stored.target.torch + ", as in --good 2.9.1");
  const auto python = find_program(fs::exists(stored.target.python) ? stored.target.python : "python3",
                                   current_environment(), fs::current_path());
  if (!python) throw UsageError("cannot find Python, which makes the environments");
  MachineLab lab({});
  ReleaseStore store(lab.workspace(), *python, packages_for(stored), console);
  const std::vector<std::string> releases = releases_between(store, good, stored.target.torch);
  console.print("torchtriage: each release gets the wheels of " + join(packages_for(stored), ", ") + " beside it");
  announce(store, releases, console);

  return revise(folder, lab, console, [&](Finding finding, const Target& /*target*/, Progress& progress) {
    if (!has_verified_repro(finding)) return finding;
    finding.bisection.clear();
    const auto outcome = [&](const std::string& release) {
      const Seen<std::string> installed = store.python_with(release);
      Experiment tried{release};
      if (const Unsure* doubt = doubt_in(installed)) {
        tried.outcome = doubt->detail;
      } else {
        progress.begin("", "running the repro under torch " + release);
        tried.value = std::get<std::string>(installed);
        tried.outcome = try_releases(lab, finding, folder.name(), {{.python = tried.value}}).at(0).outcome;
      }
      return finding.bisection.emplace_back(std::move(tried)).outcome;
    };
    // If a variable that it needs is not set in this shell, every release passes, and the last would get the blame.
    progress.begin("", "running the repro under torch " + releases.back());
    const Experiment own = try_releases(lab, finding, folder.name(), {{.python = *python}}).at(0);
    if (own.outcome != "fails") finding.bisection.push_back({releases.back(), *python, own.outcome});
    if (own.outcome == "fails" && outcome(releases[0]) == "passes") {
      finding.regression = first_bad_of(releases, outcome);
    } else if (finding.regression && finding.regression->is_bisected) {
      finding.regression->is_bisected = false;
    }
    std::ranges::sort(finding.bisection, is_older, &Experiment::subject);
    return finding;
  });
}

}  // namespace torchtriage
