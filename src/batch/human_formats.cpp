#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "batch/formats.hpp"
#include "classify/traits.hpp"
#include "report/markup.hpp"
#include "report/privacy.hpp"
#include "report/summary.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using Style = Console::Style;

struct Section {
  const char* heading;
  std::vector<const Group*> groups;
};

std::vector<Section> sections_of(const Overview& overview) {
  std::vector<Section> sections{{"Failures under torch.compile"},
                                {"Failures in eager mode too"},
                                {"Other failures"},
                                {"Undecided failures"},
                                {"Known failures"}};
  for (const Group& group : overview.groups()) {
    const Finding& example = *group.example.finding;
    const Stage stage = traits_of(example.failure).stage;
    const bool other = example.blame == Blame::environment || stage == Stage::program || stage == Stage::machine ||
                       is_unexplained(example.failure);
    const int if_new = group.is_eager() ? 1 : other ? 2 : 0;
    sections[group.novelty == Novelty::known       ? 4
             : group.novelty == Novelty::undecided ? 3
                                                   : if_new]
        .groups.push_back(&group);
  }
  std::erase_if(sections, [](const Section& section) { return section.groups.empty(); });
  return sections;
}

/// What a reader has to know beyond the group's title and members.
std::vector<std::string> remarks_on(const Group& group) {
  const auto was_cut_short = [](const Member& member) {
    return member.finding->failure.fatal && member.job->report->target.cut_short;
  };
  const Finding& example = *group.example.finding;
  std::vector<std::string> remarks;
  if (group.novelty == Novelty::unlisted && !group.fails_job) remarks.emplace_back("--fail-on leaves this class out.");
  if (const std::size_t cut = std::ranges::count_if(group.members, was_cut_short);
      cut > 0 && group.novelty == Novelty::known)
    remarks.push_back("It cut " + counted(cut, "job") + " short, so what comes after it was not tested.");
  if (!example.blame && group.members.size() > 1 && !signature_names_the_bug(example.failure))
    remarks.emplace_back("Logs cannot tell whether these are one bug.");
  if (example.repro && !example.repro->verified) remarks.emplace_back("Its repro is not verified.");
  return remarks;
}

std::string markdown_of(const Group& group, const fs::path& folder, const Redactor& redact) {
  constexpr std::size_t kMostPlaces = 200;
  constexpr std::uintmax_t kLongestRepro = 6000;
  std::string text = fmt::format("#### {} ({})\n\n{}\n\n", code_span(group.entry.kind),
                                 code_span(group.entry.fingerprint), code_span(group.entry.title));
  const std::vector<std::string> places = group.places();
  for (std::size_t i = 0; i < std::min(places.size(), kMostPlaces); ++i) text += "- " + code_span(places[i]) + "\n";
  if (places.size() > kMostPlaces) text += fmt::format("- and {} more\n", places.size() - kMostPlaces);
  text += "\n";
  if (!group.entry.note.empty()) text += "Note: " + code_span(redact(group.entry.note)) + "\n\n";
  if (!group.undecided.empty()) text += "Undecided: " + code_span(group.undecided) + "\n\n";
  if (!group.unfinished.empty()) text += "Unfinished: " + code_span(group.unfinished) + "\n\n";
  if (!group.next_command.empty()) text += "Next: " + code_span(group.next_command) + "\n\n";
  for (const std::string& remark : remarks_on(group)) text += remark + "\n\n";
  if (group.repro().empty()) return text;
  text += "Repro: " + code_span(group.repro()) + "\n\n";
  std::error_code error;
  if (fs::file_size(folder / group.repro(), error) > kLongestRepro) return text;
  const std::string repro = read_file(folder / group.repro());
  if (const std::string why = why_private(*group.example.finding, repro); !why.empty())
    return text + "It is not quoted: " + why + ".\n\n";
  return text + fenced(redact(repro), "python") + "\n";
}

}  // namespace

std::string tally(const Overview& overview) {
  std::string text = counted(overview.jobs().size(), "job") + ": " +
                     fmt::format("{} passed, {} failed", overview.count("passed"), overview.count("failed"));
  if (const std::size_t known = overview.count("known"))
    text += fmt::format(", {} with only known or ignored failures", known);
  if (const std::size_t lost = overview.count("error")) text += fmt::format(", {} without a result", lost);
  text += "; " + counted(overview.groups().size(), "distinct failure");
  const auto is_open = [](const Group& group) { return !group.unfinished.empty(); };
  const auto open = std::ranges::count_if(overview.groups(), is_open);
  const std::string left = open == 0 ? "" : fmt::format("; work on {} is unfinished", open);
  const auto count = [&](Novelty novelty) { return std::ranges::count(overview.groups(), novelty, &Group::novelty); };
  if (std::cmp_equal(count(Novelty::unlisted), overview.groups().size())) return text + left;
  std::vector<std::string> parts;
  for (const Novelty novelty : {Novelty::unlisted, Novelty::undecided, Novelty::known}) {
    if (count(novelty) > 0) parts.push_back(fmt::format("{} {}", count(novelty), name_of(novelty)));
  }
  return text + ": " + join(parts, ", ") + left;
}

std::string markdown_summary(const Overview& overview, const fs::path& folder) {
  // GitHub drops a summary of more than 1 MiB whole.
  constexpr std::size_t kRoom = 1'000'000;
  const Redactor& redact = overview.redact();
  std::vector<std::string> parts{"## torchtriage\n\n" + tally(overview) + ".\n\n"};
  for (const Section& section : sections_of(overview)) {
    parts.push_back(fmt::format("### {}\n\n", section.heading));
    for (const Group* group : section.groups) parts.push_back(markdown_of(*group, folder, redact));
  }
  const auto add_list = [&](const char* heading, const std::vector<std::string>& items) {
    if (items.empty()) return;
    parts.push_back(fmt::format("### {}\n\n", heading));
    for (const std::string& item : items) parts.push_back("- " + item + "\n");
    parts.emplace_back("\n");
  };
  std::vector<std::string> lost;
  std::vector<std::string> passed;
  for (const JobResult& job : overview.jobs()) {
    if (!job.error.empty()) lost.push_back(code_span(job.name) + ": " + code_span(job.error));
    if (overview.status_of(job) == "passed") passed.push_back(code_span(job.name));
  }
  std::vector<std::string> stale;
  for (const KnownFailure& entry : overview.not_seen())
    stale.push_back(code_span(entry.fingerprint) + " " + code_span(redact(entry.title)));
  add_list("Jobs without a result", lost);
  add_list("Known failures that no longer show", stale);
  add_list("Passed", passed);

  std::string text;
  for (const std::string& part : parts) {
    if (text.size() + part.size() > kRoom)
      return text + "\nThe rest is left out for its length. batch.json has it all.\n";
    text += part;
  }
  return text;
}

void print_overview(Console& console, const Overview& overview, const fs::path& folder) {
  constexpr std::size_t kLongestLine = 200;
  for (const Section& section : sections_of(overview)) {
    console.print("\n" + console.styled(Style::bold, section.heading));
    for (const Group* group : section.groups) {
      console.print(fmt::format("\n{} {}",
                                console.styled(group->fails_job ? Style::red : Style::yellow, group->entry.kind),
                                group->entry.fingerprint));
      print_field(console, "error", one_line(group->entry.title, 2 * kLongestLine));
      std::string places;
      for (const std::string& place : group->places()) places += one_line(place, kLongestLine) + "\n";
      print_field(console, "in", places);
      if (!group->repro().empty()) print_field(console, "repro", (folder / group->repro()).string());
      print_field(console, "undecided", group->undecided);
      print_field(console, "stopped", group->unfinished);
      print_field(console, "note", join(remarks_on(*group), "\n"));
      print_field(console, "next", group->next_command);
    }
  }
  for (const JobResult& job : overview.jobs()) {
    if (!job.error.empty())
      console.print("\n" + console.styled(Style::red, "no result") +
                    one_line(" for " + job.name + ": " + job.error, 2 * kLongestLine));
  }
  const auto ended_early = [](const JobResult& job) {
    return !job.report || !job.error.empty() || job.report->target.cut_short;
  };
  print_not_seen(console, overview.not_seen(), std::ranges::none_of(overview.jobs(), ended_early));
  console.print("\n" + tally(overview));
}

}  // namespace torchtriage
