#include <gmock/gmock.h>

#include "minimizer/graph/divergence.hpp"
#include "minimizer/graph/loops.hpp"

namespace torchtriage {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

class Graph : public testing::Test {
 protected:
  ValueId input(bool requires_grad = false) {
    const auto id = static_cast<ValueId>(program.values.size());
    program.values[id] = {
        .kind = Value::Kind::tensor, .dtype = "float32", .dims = {{8}}, .strides = {1}, .requires_grad = requires_grad};
    return id;
  }

  ValueId op(const std::string& target, const std::vector<ValueId>& arguments) {
    Op made{.id = std::ssize(program.ops), .target = target, .results = {input()}};
    for (const ValueId id : arguments) made.args.push_back(Expr::of_value(id));
    return program.ops.emplace_back(made).results[0];
  }

  Program program;
};

TEST_F(Graph, OnlyValuesThatAreReadTwiceAreExposed) {
  std::vector<ValueId> blocks{input()};
  for (int i = 0; i < 3; ++i) blocks.push_back(op("add", {blocks.back(), op("relu", {op("mm", {blocks.back()})})}));
  const Program probe = with_checkpoints(program, 24);
  EXPECT_THAT(outputs_of(probe), ElementsAre(blocks[1], blocks[2], blocks[3]));
  EXPECT_THAT(before_first_wrong(probe, {blocks[3], blocks[2]}), ElementsAre(UnorderedElementsAre(3, 4, 5)));
  EXPECT_EQ(outputs_of(with_checkpoints(program, 1)).size(), program.ops.size());
}

TEST_F(Graph, AWrongGradientIsSoughtUpToTheNextRightOne) {
  const ValueId first = input(true);
  const ValueId second = input(true);
  const ValueId pooled = op("pool", {op("mm", {op("mm", {input(), first}), second})});
  op("relu", {op("mm", {pooled, input(true)})});
  EXPECT_THAT(after_last_wrong(program, {first, second}), ElementsAre(ElementsAre(1), ElementsAre(1, 2, 3)));
}

TEST_F(Graph, RepeatedOpsRollIntoALoop) {
  ValueId a = op("exp", {input()});
  ValueId b = op("cos", {input()});
  for (int i = 0; i < 20; ++i) {
    const ValueId product = op("mul", {a, b});
    a = op("sub", {a, product});
    b = op("add", {b, product});
  }
  op("cat", {a, b});
  const auto loops = as_loops(program);
  ASSERT_EQ(loops.size(), 1);
  EXPECT_EQ(loops[0].ops.size(), 3);
  const Loop loop = loops[0].loop.value_or(Loop{});
  const auto inputs = inputs_of(loops[0]);
  const auto outputs = outputs_of(loops[0]);
  EXPECT_EQ(loop, (Loop{20, {{inputs.at(0), outputs.at(0)}, {inputs.at(1), outputs.at(1)}}}));
}

TEST(Growth, IsExtrapolatedAsAPower) {
  EXPECT_EQ(rounds_for(399, {10, 1}, {20, 4}), 200);
  EXPECT_EQ(rounds_for(40, {10, 3.9}, {20, 4}), 200);
}

TEST_F(Graph, TheElementThatMattersIsFoundAnywhere) {
  class Needle : public Oracle<Program> {
    Verdict judge(const Program& offer) override {
      return std::ranges::count(offer.values.at(0).elements, "-inf") > 0 ? Verdict::same : Verdict::passes;
    }
  };
  op("sin", {input()});
  for (std::size_t place = 0; place < 63; ++place) {
    Value& data = program.values.at(0);
    data.dims = {{7}, {9}};
    data.strides = {9, 1};
    data.fill = Fill::literal;
    data.elements.assign(63, "0.123456");
    data.elements[place] = "-inf";
    Needle oracle;
    GraphSearch search(oracle, program);
    narrow_data(search);
    EXPECT_LE(search.best().values.at(0).numel(), 4) << place;
  }
}

}  // namespace
}  // namespace torchtriage
