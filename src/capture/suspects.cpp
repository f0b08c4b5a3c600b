#include "capture/suspects.hpp"

#include <set>

#include "support/text.hpp"

namespace torchtriage {
namespace {

using Group = std::vector<std::int64_t>;

void add_matches(Group& group, const std::multimap<std::string, std::int64_t>& index, const std::string& key) {
  for (auto [at, end] = index.equal_range(key); at != end; ++at) group.push_back(at->second);
}

/// The first op of each kind whose name stands in the text between underscores, dots or spaces.
Group named_in(const Program& program, std::string text) {
  const auto simplify = [](std::string& words) {
    std::ranges::replace_if(
        words, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    words = "_" + words + "_";
  };
  simplify(text);
  Group group;
  std::set<std::string> seen;
  for (const Op& op : program.ops) {
    std::string name = short_name(op);
    simplify(name);
    if (seen.insert(name).second && text.find(name) != std::string::npos) group.push_back(op.id);
  }
  return group;
}

}  // namespace

std::optional<Mutation> find_mutation(const ReadGraph& graph) {
  static const std::set<std::string> kViews{"getitem", "getattr", "view",   "reshape", "transpose", "permute",
                                            "t",       "detach",  "narrow", "select",  "unsqueeze", "squeeze",
                                            "flatten", "chunk",   "split",  "unbind"};
  std::map<ValueId, std::string> inputs;
  for (std::size_t i = 0; i < graph.placeholders.size(); ++i) inputs[graph.placeholders[i]] = graph.sources.at(i);
  std::optional<Mutation> of_a_buffer;
  for (const Op& op : graph.program.ops) {
    const auto used = refs_of(op);
    if (used.empty() || !inputs.contains(used[0])) continue;
    const std::string source = inputs[used[0]];
    // CUDA graphs allow writes to a module's own tensors, so those are the less likely cause.
    const bool owned =
        source.find("._buffers") != std::string::npos || source.find("._parameters") != std::string::npos;
    if (mutates(op) && !owned) return Mutation{op.id, source};
    if (mutates(op) && !of_a_buffer) of_a_buffer = {op.id, source};
    for (const ValueId result : op.results) {
      if (kViews.contains(short_name(op))) inputs[result] = source;
    }
  }
  return of_a_buffer;
}

Suspects find_suspects(const ReadGraph& graph, const std::string& level, const Site& site, const Failure& failure) {
  Suspects suspects;
  const auto add = [&](const Group& group) {
    if (!group.empty()) suspects.push_back(group);
  };
  const auto add_origins = [&](const Origins& groups) {
    for (const auto& names : groups) {
      Group group;
      for (const std::string& name : names) {
        if (name.starts_with(level + ":")) add_matches(group, graph.ops_by_node, name.substr(level.size() + 1));
      }
      add(group);
    }
  };

  std::vector<std::string> kernels = failure.kernels;
  if (site.failed != nullptr) {
    add_origins(site.failed->origins);
    kernels.insert(kernels.end(), site.failed->kernels.begin(), site.failed->kernels.end());
  }
  // The forward and the backward graph number their kernels separately, and the later one is the likelier.
  for (const std::string& kernel : kernels) {
    const auto* found = last_of(site.process->records.kernels,
                                [&](const KernelRecord& one) { return one.graph == site.graph && one.name == kernel; });
    if (found != nullptr) add_origins(found->origins);
  }
  if (failure.user_line) {
    Group group;
    const auto is_that_line = [&](const SourceLine& frame) {
      return frame.file == failure.user_line->file && frame.line == failure.user_line->line;
    };
    for (const auto& [id, stack] : graph.stacks) {
      if (std::ranges::any_of(stack, is_that_line)) group.push_back(id);
    }
    add(group);
  }
  if (suspects.empty())
    add(named_in(graph.program, join(kernels, " ") + " " + failure.message + " " + failure.evidence));
  return suspects;
}

}  // namespace torchtriage
