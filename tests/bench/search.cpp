// Times the search alone: a graph of 100,000 ops with no suspects, against an oracle that only looks at it.

#include <chrono>
#include <random>

#include <fmt/format.h>

#include "minimizer/graph/reduce.hpp"

namespace torchtriage {
namespace {

constexpr std::int64_t kOps = 100'000;

Program large_graph() {
  std::mt19937 random(1);
  Value tensor{.kind = Value::Kind::tensor, .dtype = "float32", .device = "cpu", .dims = {{4}, {8}}};
  make_contiguous(tensor);
  Program program{.values = {{0, tensor}}};
  for (std::int64_t id = 1; id <= kOps; ++id) {
    const auto earlier = std::max<ValueId>(0, id - 1 - static_cast<ValueId>(random() % 8));
    program.ops.push_back({.id = id,
                           .target = "torch.op" + std::to_string(random() % 12),
                           .args = {Expr::of_value(id - 1), Expr::of_value(earlier)},
                           .results = {id}});
    program.values[id] = tensor;
  }
  return program;
}

/// Fails while all of the guilty ops are there. They look like any other.
struct Planted : Oracle<Program> {
  explicit Planted(std::vector<std::int64_t> guilty) : guilty(std::move(guilty)) {}

  Verdict judge(const Program& program) override {
    ++trials;
    const auto is_there = [&](std::int64_t id) { return std::ranges::binary_search(program.ops, id, {}, &Op::id); };
    return std::ranges::all_of(guilty, is_there) ? Verdict::same : Verdict::passes;
  }

  std::vector<std::int64_t> guilty;
  int trials = 0;
};

bool time_search(const Program& graph, const std::vector<std::int64_t>& guilty) {
  Planted oracle(guilty);
  const auto started = std::chrono::steady_clock::now();
  GraphSearch search(oracle, graph);
  guess(search, {});
  reduce(search, [](Program&) {});
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - started;
  fmt::print("| {} | {} | {} | {:.2f} |\n", guilty.size(), search.best().ops.size(), oracle.trials, time.count());
  return search.best().ops.size() == guilty.size();
}

}  // namespace
}  // namespace torchtriage

int main() {
  const torchtriage::Program graph = torchtriage::large_graph();
  fmt::print("| Guilty ops of 100,000 | Ops left | Trials | Seconds |\n|---|---|---|---|\n");
  bool found = torchtriage::time_search(graph, {61'803});
  found = torchtriage::time_search(graph, {70'001, 70'002, 70'003}) && found;
  found = torchtriage::time_search(graph, {14'142, 57'721, 91'596}) && found;
  return found ? 0 : 1;
}
