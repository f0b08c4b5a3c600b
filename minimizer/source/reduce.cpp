#include "minimizer/source/reduce.hpp"

#include <algorithm>
#include <array>

namespace torchtriage {
namespace {

using enum Tactic;

constexpr SourcePass kIsolate{"isolate_failing_statement", isolate_failing_statement, afresh};
constexpr SourcePass kDropUnused{"drop_unused", drop_unused, together};
constexpr SourcePass kMakeUpData{"make_up_data", make_up_data, each};
constexpr SourcePass kPullInLibraries{"pull_in_libraries", pull_in_libraries, afresh};
constexpr SourcePass kCutWhatDidNotRun{"cut_what_did_not_run", cut_what_did_not_run, afresh};

/// Coarse to fine. The fine passes offer many patches, so they wait until the coarse ones have stalled.
/// Numbers count as coarse, since fewer rounds and steps make every later trial quicker.
const std::vector<std::vector<SourcePass>> kTiers{
    {
        kDropUnused,
        {"bypass_layers", bypass_layers, together},
        {"assign_values", assign_values, together},
        {"drop_statements", drop_statements, together},
        {"unwrap_blocks", unwrap_blocks, each},
        {"shrink_numbers", shrink_numbers, each, true},
    },
    {
        {"use_values", use_values, each},
        {"call_directly", call_directly, each},
        {"inline_calls", inline_calls, afresh},
        {"drop_parameters", drop_parameters, each},
        {"drop_wrapped_parameters", drop_wrapped_parameters, afresh},
        {"drop_exported_inputs", drop_exported_inputs, afresh},
        {"use_parts", use_parts, each},
        {"flatten_modules", flatten_modules, afresh},
    },
    {
        {"drop_items", drop_items, each},
        {"unwrap_single_items", unwrap_single_items, afresh},
        {"dissolve_objects", dissolve_objects, afresh},
        {"lift_attributes", lift_attributes, afresh},
        {"skip_wrappers", skip_wrappers, afresh},
        {"inline_variables", inline_variables, each},
    },
};

/// Adds a patch, unless it would change text that is replaced already.
void add(Source& source, const Patch& patch) {
  for (const auto& entry : patch) {
    for (NodeId id = entry.first; id != kNoNode; id = (*source.base)[id].parent) {
      if (source.patch.contains(id)) return;
    }
  }
  // Nor may it bring back, as a part of its new text, what other patches have changed.
  for (const auto& [id, text] : patch) {
    const auto next = source.patch.upper_bound(id);
    if (!text.empty() && next != source.patch.end() && source.base->contains(id, next->first)) return;
  }
  source.patch.insert(patch.begin(), patch.end());
}

/// A script that forks its ranks waits for ever once they no longer meet, and each such trial would take its whole
/// time.
bool parts_the_ranks(const Syntax& syntax, const Patch& patch) {
  if (syntax.text.find("os.fork()") == std::string::npos) return false;
  return std::ranges::any_of(patch, [&](const auto& entry) {
    const std::string statement = syntax.text_of(syntax.statement_of(entry.first));
    return std::ranges::any_of(std::array{"os.fork()", "mktemp()", "init_process_group("},
                               [&](const char* words) { return statement.find(words) != std::string::npos; });
  });
}

std::vector<int> lines_with_code(const std::string& text) {
  std::vector<int> numbers;
  for (std::size_t at = 0, line = 1; at < text.size(); at = text.find('\n', at) + 1, ++line) {
    if (text[at] != '\n') numbers.push_back(static_cast<int>(line));
  }
  return numbers;
}

}  // namespace

Scene SourceReducer::scene() {
  return {*search_.best().base, guilty_, [this]() -> const Observation& {
            if (!observation_) observation_ = tools_.observe(search_.best());
            return *observation_;
          }};
}

void SourceReducer::rebase() {
  Source judged = search_.best();
  const Source rebased{tools_.parse(judged.text()), {}, judged.files};
  observation_.reset();
  guilty_.clear();
  if (!rebased.base) return;
  // Parsing tidies the text. Lines with code keep their order, so only if some went is a trial needed to find the
  // failure's lines again.
  const Syntax& syntax = *rebased.base;
  const auto parsed = lines_with_code(syntax.text);
  search_.annotate(rebased);
  if (lines_with_code(judged.text()).size() != parsed.size()) {
    if (!try_best()) return;
    judged = rebased;
  }
  const auto ran = lines_with_code(judged.text());
  const auto statements = syntax.statements();
  for (const int line : tools_.failing_lines(judged)) {
    const auto index = static_cast<std::size_t>(std::ranges::find(ran, line) - ran.begin());
    if (index >= std::min(ran.size(), parsed.size())) continue;
    const auto found = std::ranges::find(statements, parsed[index], [&](NodeId id) { return syntax[id].line; });
    if (found != statements.end()) guilty_.push_back(*found);
  }
}

bool SourceReducer::try_best() {
  return search_.first(1, [this](std::size_t) { return search_.best(); }).has_value();
}

std::optional<Source> SourceReducer::changed_by(Source source, const Patches& patches,
                                                SourceSearch::Items items) const {
  const std::string before = source.text();
  for (const std::size_t item : items) add(source, patches[item]);
  const std::string after = source.text();
  if (after == before || visited_.contains(after)) return std::nullopt;
  return source;
}

bool SourceReducer::apply_in_turn(const Patches& patches, bool first_only) {
  constexpr std::size_t kFirstStride = 3;
  for (std::size_t start = 0, stride = 0;;) {
    Source several = search_.best();
    std::size_t taken = 0;
    std::size_t end = start;
    for (; taken < stride && end < patches.size(); ++end) {
      auto more = changed_by(several, patches, {&end, 1});
      if (!more || !search_.runs(*more)) continue;
      several = std::move(*more);
      ++taken;
    }
    if (stride > 0 && taken == 0) return true;
    const auto hit = search_.first(1 + patches.size() - start, [&](std::size_t i) {
      const std::size_t item = start + i - 1;
      return i > 0       ? changed_by(search_.best(), patches, {&item, 1})
             : taken > 0 ? std::optional(several)
                         : std::nullopt;
    });
    if (!hit || first_only) return hit || start > 0;
    start = *hit == 0 ? end : start + *hit;
    stride = *hit == 0 ? 2 * stride : kFirstStride;
  }
}

bool SourceReducer::apply(const SourcePass& pass) { return apply(pass, pass.list(scene())); }

bool SourceReducer::apply(const SourcePass& pass, Patches patches) {
  std::erase_if(patches, [&](const Patch& patch) { return parts_the_ranks(*search_.best().base, patch); });
  search_.begin_pass(pass.name);
  const auto with = [&](SourceSearch::Items items) { return changed_by(search_.best(), patches, items); };
  visited_.insert(search_.best().text());
  const bool changed =
      pass.tactic == together ? search_.delta(patches.size(), with) : apply_in_turn(patches, pass.tactic == afresh);
  visited_.insert(search_.best().text());
  if (changed) rebase();
  return changed;
}

void SourceReducer::sweep() {
  const auto text_of = [this](const Patch& patch) { return search_.best().base->text_of(patch.begin()->first); };
  Patches patches = drop_unused(scene());
  std::erase_if(patches, [&](const Patch& patch) { return needed_unseen_.contains(text_of(patch)); });
  for (const Patch& patch : patches) needed_unseen_.insert(text_of(patch));
  apply(kDropUnused, std::move(patches));
}

bool SourceReducer::run(const SourcePass& pass) {
  if (keeps_numbers_ && pass.of_numbers) return false;
  bool changed = false;
  while (apply(pass)) {
    changed = true;
    if (pass.name != kDropUnused.name) sweep();
    if (pass.tactic != afresh && !pass.of_numbers) break;
  }
  return changed;
}

bool SourceReducer::start(const std::vector<std::string>& backends) {
  const Source whole = search_.best();
  std::vector<Source> starts{whole};
  for (const Patch& cut : cut_what_did_not_run(scene())) {
    if (const auto base = tools_.parse(Source{whole.base, cut}.text()))
      starts.insert(starts.begin(), {base, {}, whole.files});
  }
  search_.begin_pass("replay");
  const std::size_t ways = backends.size() + 1;
  const auto hit = search_.first(starts.size() * ways, [&](std::size_t i) {
    Source source = starts[i / ways];
    // What does not run uncompiled will not with any backend. It is still offered once, for the verdict's sake.
    if (i % ways < backends.size() && !search_.runs(source)) return std::optional<Source>();
    if (i % ways < backends.size()) source.patch = use_backend(*source.base, backends[i % ways]);
    return std::optional(source);
  });
  if (hit) rebase();
  return hit.has_value();
}

bool SourceReducer::move_to(const std::string& text) {
  const Source moved{tools_.parse(text), {}, search_.best().files};
  if (!moved.base || !search_.first(1, [&](std::size_t) { return std::optional(moved); })) return false;
  rebase();
  return true;
}

void SourceReducer::reduce() {
  constexpr int kMostRounds = 40;

  drop_files();
  if (apply(kIsolate)) run(kDropUnused);
  std::size_t stalled = 0;
  for (std::size_t round = 0; round < kMostRounds && stalled < kTiers.size(); ++round) {
    bool changed = false;
    for (const SourcePass& pass : kTiers[round % kTiers.size()]) changed |= run(pass);
    stalled = changed ? 0 : stalled + 1;
  }
  // Once, at the end: what is left by now is little, and mostly has to stay as it is.
  run(kMakeUpData);
  drop_files();
  try_best();
}

void SourceReducer::drop_files() {
  std::vector<SourceSearch::Edit> edits;
  for (const auto& file : search_.best().files)
    edits.emplace_back([name = file.first](Source& source) { source.files.erase(name); });
  search_.begin_pass("drop_files");
  search_.most_of(edits);
}

bool SourceReducer::leave_libraries() {
  constexpr int kDeepest = 4;
  for (int depth = 0; depth < kDeepest && !search_.best().base->packages.empty(); ++depth) {
    if (!apply(kPullInLibraries)) break;
    apply(kCutWhatDidNotRun);
    // That much would take thousands of trials, and would not end up shorter than a call of the library.
    constexpr std::size_t kMostStatements = 150;
    if (search_.best().base->statements().size() > kMostStatements) return false;
    reduce();
  }
  return search_.best().base->packages.empty();
}

}  // namespace torchtriage
