#include <algorithm>
#include <map>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include "minimizer/graph/reduce.hpp"

namespace torchtriage {
namespace {

using Predicate = std::function<bool(const Program&)>;

Value tensor(const std::vector<std::int64_t>& sizes) {
  Value value{.kind = Value::Kind::tensor, .dtype = "float32", .device = "cpu"};
  for (const std::int64_t size : sizes) value.dims.push_back({size});
  make_contiguous(value);
  return value;
}

/// Checked here without is_valid(), which the search itself relies on.
bool well_formed(const Program& program) {
  std::set<ValueId> later;
  for (const Op& op : program.ops) later.insert(op.results.begin(), op.results.end());
  const std::set<ValueId> produced = later;
  for (const Op& op : program.ops) {
    for (const ValueId id : refs_of(op)) {
      if (later.contains(id) || !program.values.contains(id)) return false;
      if (!produced.contains(id) && program.values.at(id).kind == Value::Kind::opaque) return false;
    }
    for (const ValueId id : op.results) later.erase(id);
  }
  return !program.ops.empty();
}

class FakeOracle : public Oracle<Program> {
 public:
  explicit FakeOracle(Predicate fails, std::size_t lookahead = 0) : fails_(std::move(fails)), lookahead_(lookahead) {}

  Verdict judge(const Program& program) override {
    ++trials;
    return fails_(program) ? Verdict::same : Verdict::passes;
  }
  [[nodiscard]] std::size_t lookahead() const override { return lookahead_; }
  void announce(const Program& program) override { malformed += static_cast<int>(!well_formed(program)); }

  int trials = 0;
  int malformed = 0;

 private:
  Predicate fails_;
  std::size_t lookahead_;
};

Program random_graph(std::mt19937& random, std::int64_t size) {
  Program program{.values = {{0, tensor({4, 8})}, {1, tensor({4, 8})}}};
  for (std::int64_t id = 0; id < size; ++id) {
    Op op{.id = id, .target = "torch.op" + std::to_string(random() % 12)};
    const auto count = static_cast<ValueId>(program.values.size());
    for (std::size_t i = 0, arity = 1 + random() % 3; i < arity; ++i) {
      const auto back = static_cast<ValueId>(random() % 6);
      op.args.push_back(Expr::of_value(std::max<ValueId>(0, count - 1 - back)));
    }
    op.unpacks = random() % 8 == 0;
    for (ValueId result = count; result < count + (op.unpacks ? 2 : 1); ++result) {
      program.values[result] = random() % 15 == 0 ? Value{} : tensor({4, 8});
      op.results.push_back(result);
    }
    program.ops.push_back(op);
  }
  return program;
}

const Op* find_op(const Program& program, std::int64_t id) {
  const auto found = std::ranges::find(program.ops, id, &Op::id);
  return found == program.ops.end() ? nullptr : &*found;
}

/// Needs some ops, for half of them also their first argument, and sometimes misleads by needing one op with another.
Predicate plant_cause(std::mt19937& random, const Program& program) {
  std::vector<std::pair<Op, bool>> needed;
  for (std::size_t i = 0, count = 1 + random() % 4; i < count; ++i) {
    needed.emplace_back(program.ops[random() % program.ops.size()], random() % 2 == 0);
  }
  const auto masker = static_cast<std::int64_t>(random() % program.ops.size());
  const auto unmasker = static_cast<std::int64_t>(random() % program.ops.size());
  const auto inputs = inputs_of(program);
  return [=](const Program& candidate) {
    const auto cut = inputs_of(candidate);
    const auto holds = [&](const std::pair<Op, bool>& need) {
      const Op* op = find_op(candidate, need.first.id);
      if (op == nullptr || !need.second) return op != nullptr;
      const ValueId source = need.first.args[0].number;
      return op->args[0].number == source && std::ranges::count(cut, source) == std::ranges::count(inputs, source);
    };
    const bool masked = find_op(candidate, masker) != nullptr && find_op(candidate, unmasker) == nullptr;
    return !masked && std::ranges::all_of(needed, holds);
  };
}

Program minimize(const Program& start, FakeOracle& oracle, const Suspects& suspects = {}) {
  GraphSearch search(oracle, start);
  EXPECT_TRUE(guess(search, suspects));
  reduce(search, [](Program&) {});
  return search.best();
}

class PlantedCause : public testing::TestWithParam<unsigned> {};

TEST_P(PlantedCause, KeepsTheFailureOffersOnlyValidGraphsAndEndsWhereNoOpCanGo) {
  std::mt19937 random(GetParam());
  const Program start = random_graph(random, 2 + static_cast<std::int64_t>(random() % 80));
  const Predicate fails = plant_cause(random, start);
  const Suspects innocent{{static_cast<std::int64_t>(random() % start.ops.size())}};
  FakeOracle oracle(fails);
  const Program result = minimize(start, oracle, innocent);

  EXPECT_TRUE(fails(result));
  EXPECT_EQ(oracle.malformed, 0);
  for (std::size_t i = 0; i < result.ops.size(); ++i) {
    Program smaller = result;
    smaller.ops.erase(smaller.ops.begin() + static_cast<std::ptrdiff_t>(i));
    EXPECT_FALSE(well_formed(smaller) && fails(smaller)) << "op " << result.ops[i].id << " could go";
  }

  FakeOracle parallel(fails, 7);
  EXPECT_TRUE(minimize(start, parallel, innocent) == result);
  EXPECT_EQ(parallel.trials, oracle.trials);
  EXPECT_EQ(parallel.malformed, 0);
}

/// Judges a forecast's programs all at once, as so many jobs would, whenever it is asked for one that it has not
/// judged.
class ForecastOracle final : public FakeOracle {
 public:
  ForecastOracle(const Predicate& fails, std::size_t jobs) : FakeOracle(fails), fails_(fails), jobs_(jobs) {}

  Verdict judge(const Program& program) override {
    if (forecast_ && !recall(program)) {
      const std::vector<Program> ahead = forecast_(jobs_);
      EXPECT_TRUE(ahead.at(0) == program);
      EXPECT_LE(ahead.size(), jobs_);
      for (const Program& next : ahead) announce(judged_.emplace_back(next));
      ++rounds;
    }
    return FakeOracle::judge(program);
  }
  void follow(const Forecast& forecast) override { forecast_ = forecast; }
  [[nodiscard]] std::optional<bool> recall(const Program& program) const override {
    return std::ranges::count(judged_, program) > 0 ? std::optional(fails_(program)) : std::nullopt;
  }

  int rounds = 0;

 private:
  Predicate fails_;
  std::size_t jobs_;
  Forecast forecast_;
  std::vector<Program> judged_;
};

TEST(Forecast, BeginsWithTheOfferAtHandAndSavesRoundsWithoutChangingTheSearch) {
  std::map<std::size_t, int> rounds;
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    const Program start = random_graph(random, 2 + static_cast<std::int64_t>(random() % 10));
    const Predicate fails = plant_cause(random, start);
    FakeOracle plain(fails);
    const Program result = minimize(start, plain);
    for (const std::size_t jobs : {1U, 2U, 6U}) {
      ForecastOracle oracle(fails, jobs);
      EXPECT_TRUE(minimize(start, oracle) == result);
      EXPECT_EQ(oracle.trials, plain.trials);
      EXPECT_EQ(oracle.malformed, 0);
      rounds[jobs] += oracle.rounds;
    }
  }
  EXPECT_LT(4 * rounds[2], 3 * rounds[1]);
  EXPECT_LT(2 * rounds[6], rounds[1]);
}

INSTANTIATE_TEST_SUITE_P(Seeds, PlantedCause, testing::Range(0U, 150U));

Program chain(const std::vector<std::string>& targets, const Value& input = tensor({4, 8})) {
  Program program{.values = {{0, input}}};
  for (const std::string& target : targets) {
    const auto id = static_cast<ValueId>(program.ops.size());
    program.ops.push_back({.id = id, .target = target, .args = {Expr::of_value(id)}, .results = {id + 1}});
    program.values[id + 1] = input;
  }
  return program;
}

const Value& first_input(const Program& program) { return program.values.at(inputs_of(program).at(0)); }

TEST(Guess, ARightSuspectTakesOneTrial) {
  FakeOracle oracle([](const Program& program) { return find_op(program, 500) != nullptr; });
  GraphSearch search(oracle, chain(std::vector<std::string>(1000, "torch.sin")));
  EXPECT_TRUE(guess(search, {{500}}));
  EXPECT_EQ(oracle.trials, 1);
  EXPECT_EQ(search.best().ops.size(), 1);
}

TEST(Guess, WithoutSuspectsRepeatedLayersAreTriedOnce) {
  std::vector<std::string> targets(1000, "torch.sin");
  targets[700] = "torch.cos";
  FakeOracle oracle([](const Program& program) { return find_op(program, 700) != nullptr; });
  GraphSearch search(oracle, chain(targets));
  EXPECT_TRUE(guess(search, {}));
  EXPECT_EQ(oracle.trials, 1);
  EXPECT_LE(search.best().ops.size(), 5);
}

TEST(Guess, SaysWhenTheWholeProgramPasses) {
  FakeOracle oracle([](const Program&) { return false; });
  GraphSearch search(oracle, chain({"torch.sin", "torch.cos"}));
  EXPECT_FALSE(guess(search, {{0}}));
  EXPECT_EQ(search.best().ops.size(), 2);
}

TEST(Passes, AnOpBetweenTwoGuiltyOnesIsBypassed) {
  FakeOracle oracle([](const Program& program) {
    return find_op(program, 0) != nullptr && find_op(program, 2) != nullptr && inputs_of(program).size() == 1;
  });
  EXPECT_EQ(minimize(chain({"torch.abs", "torch.clone", "torch.amax"}), oracle).ops.size(), 2);
}

TEST(Passes, OnlyTheOptionsThatMatterStay) {
  Program start = chain({"torch.sin"});
  start.settings = {"a = 1", "b = 2"};
  start.environment = {"c"};
  start.contexts = {"torch.no_grad()"};
  start.arguments = {{"fullgraph", "True"}};
  start.options = {{"x", "1"}, {"y", "2"}};
  start.ops[0].kwargs = {{"out", Expr::of_text("None")}};
  start.ops[0].args.push_back(Expr::of_integer(1));
  start.backward = true;
  FakeOracle oracle([](const Program& program) {
    return std::ranges::count(program.settings, "b = 2") == 1 && program.options.contains("y");
  });
  Program expected = chain({"torch.sin"});
  expected.settings = {"b = 2"};
  expected.options = {{"y", "2"}};
  Program result = minimize(start, oracle);
  result.values = expected.values;
  EXPECT_TRUE(result == expected);
}

TEST(Passes, InputsKeepOnlyWhatTheFailureNeeds) {
  Value input = tensor({64, 3, 40});
  input.strides = {120, 1, 3};
  input.dtype = "bfloat16";
  input.requires_grad = input.parameter = true;
  input.fill = Fill::saved;
  FakeOracle oracle([](const Program& program) { return !is_contiguous(first_input(program)); });
  Value expected = tensor({2, 2});
  expected.strides = {1, 2};
  EXPECT_TRUE(first_input(minimize(chain({"torch.sin"}, input), oracle)) == expected);
}

TEST(Passes, InputsThatDoNotMatterAreSettledInOneTrial) {
  Value input = tensor({64, 3, 40});
  input.parameter = true;
  input.fill = Fill::saved;
  FakeOracle oracle([](const Program&) { return true; });
  GraphSearch search(oracle, chain({"torch.sin"}, input));
  EXPECT_TRUE(leap_to_plain_inputs(search));
  EXPECT_EQ(oracle.trials, 1);
  EXPECT_TRUE(first_input(search.best()) == tensor({2}));
}

TEST(Passes, ASizeThatMustBeHugeIsHalvedAsFarAsItCanBe) {
  FakeOracle oracle([](const Program& program) { return first_input(program).numel() > 1'000'000; });
  EXPECT_EQ(first_input(minimize(chain({"torch.sin"}, tensor({1 << 26})), oracle)).numel(), 1 << 20);
}

TEST(Passes, DataThatMattersShrinksToItsCorner) {
  Value input = tensor({2, 3});
  input.elements = {"1", "2", "3", "4", "5", "6"};
  input.fill = Fill::literal;
  FakeOracle oracle([](const Program& program) { return first_input(program).fill == Fill::literal; });
  EXPECT_EQ(first_input(minimize(chain({"torch.sin"}, input), oracle)).elements, (std::vector<std::string>{"1", "2"}));
}

TEST(Passes, OnlyTheCallsThatMatterStay) {
  Value input = tensor({9});
  input.dims[0].formula = "n";
  Program start = chain({"torch.sin"}, input);
  start.symbols = {{"n", {"3", "5", "7", "9"}}};
  FakeOracle oracle([](const Program& program) {
    return !program.symbols.empty() && std::ranges::count(program.symbols[0].values, "5") == 1;
  });
  EXPECT_EQ(minimize(start, oracle).symbols.at(0).values, (std::vector<std::string>{"5", "9"}));
}

TEST(Passes, ManyInputsThatAreAlikeBecomeOne) {
  Program start = chain({"torch.cat"});
  start.ops[0].args = {{Expr::Kind::list}};
  for (ValueId id = 10; id < 16; ++id) {
    start.values[id] = tensor({2});
    start.ops[0].args[0].items.push_back(Expr::of_value(id));
  }
  FakeOracle oracle([](const Program&) { return true; });
  EXPECT_EQ(inputs_of(minimize(start, oracle)).size(), 1);
}

TEST(KeepOps, AnOpLeavesANestedFunctionThatIsNoLongerCalled) {
  Program program = chain({"torch.sin", "torch.utils.checkpoint.checkpoint"});
  program.values[7] = tensor({2});
  program.ops[0].body = 1;
  program.ops[1].args = {{Expr::Kind::body, 1}, Expr::of_value(7)};
  program.bodies[1] = {{0}, Expr::of_value(1)};
  ASSERT_TRUE(is_valid(program));
  EXPECT_EQ(inputs_of(program), std::vector<ValueId>{7});

  const Program inner = keep_ops(program, {true, false});
  EXPECT_EQ(inner.ops.at(0).body, kMainBody);
  EXPECT_EQ(inputs_of(inner), std::vector<ValueId>{0});
  EXPECT_EQ(inputs_of(keep_ops(program, {false, true})), (std::vector<ValueId>{7, 1}));
}

TEST(Spelling, AFlagGetsItsNameAndTheDefaultsBeforeItGo) {
  const Op pool{.target = "torch.ops.aten.pool.default",
                .args = {Expr::of_value(0), Expr::of_integer(1), Expr::of_integer(0), Expr::of_text("True")},
                .results = {1},
                .parameters = {"self", "size", "padding", "ceil_mode"},
                .required = 2,
                .public_name = "F.public_pool"};
  FakeOracle oracle([](const Program& program) {
    const Op& op = program.ops.at(0);
    return op.args.size() == 4 || (!op.kwargs.empty() && op.kwargs.back().first == "ceil_mode" && op.args.size() == 2);
  });
  GraphSearch search(oracle, {.ops = {pool}, .values = {{0, tensor({2})}, {1, tensor({2})}}});
  reduce(search, [](Program&) {});
  const Op& op = search.best().ops.at(0);
  EXPECT_EQ(op.target, "F.public_pool");
  EXPECT_EQ(op.traced_as, "pool");
  EXPECT_EQ(op.args.size(), 2U);
  EXPECT_EQ(op.kwargs.size(), 1U);
}

TEST(Lists, LoseTheSamePlacesUntilOneIsLeft) {
  Program program{.ops = {{.target = "torch._foreach_add_", .args = {{Expr::Kind::list}, {Expr::Kind::list}}}}};
  for (ValueId id = 0; id < 20; ++id) {
    program.values[id] = tensor({2});
    program.ops[0].args[static_cast<std::size_t>(id % 2)].items.push_back(Expr::of_value(id));
  }
  FakeOracle oracle([](const Program& tried) { return tried.values.contains(12); });
  GraphSearch search(oracle, program);
  EXPECT_TRUE(shorten_lists(search));
  EXPECT_EQ(refs_of(search.best().ops[0]), (std::vector<ValueId>{12, 13}));
}

TEST(Kernels, KeepTheSizesOfTheirGrid) {
  FakeOracle oracle([](const Program&) { return true; });
  GraphSearch search(oracle, {.ops = {{.target = "halve[(8,)]", .args = {Expr::of_value(0)}, .writes = true}},
                              .values = {{0, tensor({8, 32})}}});
  reduce(search, [](Program&) {});
  EXPECT_EQ(search.best().values.at(0).numel(), 256);
}

TEST(NestedFunctions, ReadTheirOwnParametersAndGoWithTheirOp) {
  const Op inner{.id = 0, .target = "torch.sin", .args = {Expr::of_value(0)}, .results = {2}, .body = 1};
  const Op outer{.id = 1, .target = "repeat", .args = {{Expr::Kind::body, 1}, Expr::of_value(3)}, .results = {4}};
  const Op last{.id = 2, .target = "torch.cos", .args = {Expr::of_value(3)}, .results = {5}};
  Program program{.ops = {inner, outer, last}, .bodies = {{1, {{1}, Expr::of_value(2)}}}};
  for (ValueId id = 0; id < 6; ++id) program.values[id] = tensor({2});
  FakeOracle oracle([](const Program&) { return true; });
  GraphSearch search(oracle, program);
  EXPECT_TRUE(read_own_parameters(search));
  EXPECT_EQ(inputs_of(search.best()), std::vector<ValueId>{3});
  EXPECT_TRUE(remove_nested(search));
  EXPECT_EQ(search.best().ops, std::vector{last});
}

}  // namespace
}  // namespace torchtriage
