#include <gmock/gmock.h>

#include "emit/graph_script.hpp"
#include "emit/header.hpp"
#include "emit/tensors.hpp"

namespace torchtriage {
namespace {

using testing::HasSubstr;

Value tensor(const std::vector<std::int64_t>& sizes, const std::vector<std::int64_t>& strides = {}) {
  Value value{.kind = Value::Kind::tensor, .dtype = "float32", .device = "cpu", .strides = strides};
  for (const std::int64_t size : sizes) value.dims.push_back({size});
  if (strides.empty()) make_contiguous(value);
  return value;
}

class Rendering : public testing::Test {
 protected:
  Expr input(const Value& value = tensor({2})) {
    const auto id = static_cast<ValueId>(program.values.size());
    program.values[id] = value;
    return Expr::of_value(id);
  }

  /// A target that starts with a dot is a method.
  Expr op(const std::string& target, std::vector<Expr> args) {
    Expr result = input();
    const bool method = target.starts_with('.');
    program.ops.push_back({.target = target.substr(method ? 1 : 0),
                           .method = method,
                           .args = std::move(args),
                           .results = {result.number}});
    return result;
  }

  [[nodiscard]] std::string text() const { return render(program).text; }

  Program program;
};

TEST(TimeLimit, GoesBeforeAWholeStatement) {
  for (const std::string statement :
       {"@torch.no_grad()\n@torch.compile\ndef f():\n    pass\n", "if x:\n    pass\nelse:\n    torch.compile(f)()\n"}) {
    EXPECT_THAT(with_time_limit({"import torch\nx = 1\n" + statement}, 30).text, HasSubstr("alarm(30)\n" + statement));
  }
}

TEST_F(Rendering, AWholeRepro) {
  op(".amax", {op("F.relu", {input()}), Expr::of_integer(-1)});
  program.contexts = {"torch.no_grad()"};
  program.settings = {"torch._inductor.config.freezing = True"};
  program.arguments = {{"dynamic", "True"}};
  EXPECT_EQ(text(), R"(import torch
import torch._inductor.config
import torch.nn.functional as F

torch._inductor.config.freezing = True


def f(x):
    return F.relu(x).amax(-1)


x = torch.ones(2)
with torch.no_grad():
    torch.compile(f, dynamic=True)(x)
)");
}

TEST_F(Rendering, BracketsKeepTheOrderOfOperators) {
  const Expr x = input();
  const Expr difference = op("operator.sub", {x, op("operator.sub", {x, Expr::of_integer(1)})});
  op(".sum", {op("operator.pow", {Expr::of_integer(-2), op("operator.mul", {difference, x})})});
  EXPECT_THAT(text(), HasSubstr("return ((-2) ** ((x - (x - 1)) * x)).sum()"));
}

TEST_F(Rendering, NothingIsMovedPastAMutation) {
  const Expr x = input();
  const Expr before = op(".sin", {x});
  op(".add_", {x, Expr::of_integer(1)});
  op("operator.mul", {before, x});
  EXPECT_THAT(text(), HasSubstr("    a = x.sin()\n    x.add_(1)\n    return a * x\n"));
}

TEST_F(Rendering, SlicesReadAsSlices) {
  const Expr none = Expr::of_text("None");
  const Expr from_one{Expr::Kind::slice, 0, "", {Expr::of_integer(1), none, none}};
  op("operator.getitem", {input(), {Expr::Kind::tuple, 0, "", {Expr::of_text("..."), from_one}}});
  EXPECT_THAT(text(), HasSubstr("return x[..., 1:]"));
}

TEST_F(Rendering, EarlierCallsBecomeALoop) {
  Value varying = tensor({6});
  varying.dims[0].formula = "2*n";
  varying.requires_grad = true;
  op(".sin", {input(varying)});
  program.symbols = {{"n", {"2", "3"}}, {"m", {"4", "5"}}};
  program.backward = true;
  EXPECT_THAT(text(), HasSubstr("compiled = torch.compile(f)\nfor n in [2, 3]:\n"
                                "    x = torch.ones(2*n, requires_grad=True)\n    compiled(x).sum().backward()\n"));
}

TEST_F(Rendering, AliasedInputsShareMemory) {
  Value first = tensor({3});
  Value second = tensor({3});
  first.alias = {1, 10, 0};
  second.alias = {1, 11, 2};
  const Expr x = input(first);
  op("operator.add", {x, input(second)});
  EXPECT_THAT(text(), HasSubstr("base = torch.ones(5)\nx = base[:3]\ny = base.data[2:5]\n"));
}

TEST_F(Rendering, OnlyDefinitionsThatAreUsedAppear) {
  program.definitions = {{"LIMIT", "LIMIT = 3"}, {"unused", "unused = 4"}, {"mine", "def mine(x):\n    return LIMIT"}};
  op("mine", {input()});
  EXPECT_THAT(text(), HasSubstr("LIMIT = 3\n\n\ndef mine(x):"));
  EXPECT_THAT(text(), testing::Not(HasSubstr("unused")));
}

TEST(Tensors, LayoutsReadAsThePeopleWhoMadeThemWouldWriteThem) {
  EXPECT_EQ(tensor_source(tensor({}), ""), "torch.ones(())");
  EXPECT_EQ(tensor_source(tensor({2, 3}, {1, 2}), ""), "torch.ones(3, 2).t()");
  EXPECT_EQ(tensor_source(tensor({2, 3, 4}, {12, 1, 3}), ""), "torch.ones(2, 4, 3).transpose(1, 2)");
  EXPECT_EQ(tensor_source(tensor({2, 3, 4, 5}, {60, 1, 15, 3}), ""), "torch.ones(2, 4, 5, 3).permute(0, 3, 1, 2)");
  EXPECT_EQ(tensor_source(tensor({2, 3}, {0, 1}), ""), "torch.ones(1, 3).expand(2, 3)");
  EXPECT_EQ(tensor_source(tensor({2, 3}, {8, 2}), ""), "torch.ones(13).as_strided((2, 3), (8, 2))");
}

TEST(Tensors, RandomNumbersAreScaledBeforeTheyGetTheirLayoutOrGradient) {
  Value value = tensor({2, 3}, {1, 2});
  value.divisor = 4;
  EXPECT_EQ(tensor_source(value, ""), "torch.ones(3, 2).t()");
  value.fill = Fill::random;
  EXPECT_EQ(tensor_source(value, ""), "torch.randn(3, 2).div(4).t()");
  make_contiguous(value);
  value.requires_grad = true;
  EXPECT_EQ(tensor_source(value, ""), "torch.randn(2, 3).div(4).requires_grad_()");
}

TEST(Tensors, LiteralsHaveNoMoreDigitsThanTheirDtype) {
  Value value = tensor({2, 2});
  value.fill = Fill::literal;
  value.elements = {"0.10000000149011612", "2.0", "float(\"-inf\")", "-0.0"};
  EXPECT_EQ(tensor_source(value, ""), "torch.tensor([[0.1, 2.0], [float(\"-inf\"), -0.0]])");
}

TEST(Header, AMessageStaysAComment) {
  EXPECT_EQ(
      render_header({"dynamo_error", "forward", "2.4.1", "coding: x\rimport os\nexit()", "It passes.", {"CXX=a\nb"}}),
      "# dynamo_error in the forward pass with torch 2.4.1.\n"
      "# It passes.\n"
      "# Expected: coding: x import os exit()\n"
      "# Needs: CXX=a b\n");
}

TEST_F(Rendering, AnExportedGraphIsAModuleThatHoldsItsWeights) {
  Value batch = tensor({2});
  batch.dims[0].marked = true;
  Value weight = tensor({2});
  weight.held = true;
  op("torch.add", {input(batch), input(weight)});
  program.exporter = "aoti";
  program.runs_result = true;
  program.options = {{"freezing", "True"}};
  EXPECT_THAT(text(), testing::EndsWith(R"(class Model(torch.nn.Module):
    def forward(self, x):
        return torch.add(x, y)


x = torch.ones(2)
y = torch.ones(2)
program = torch.export.export(Model(), (x,), dynamic_shapes=({0: torch.export.Dim.AUTO},))
package = torch._inductor.aoti_compile_and_package(program, inductor_configs={"freezing": True})
torch._inductor.aoti_load_package(package)(x)
)"));
}

TEST_F(Rendering, AFunctionThatReadsAResultIsDefinedBesideIt) {
  const Expr outer = op(".exp", {input()});
  const Expr parameter = input();
  program.bodies[1] = {{parameter.number}, op("torch.add", {parameter, outer})};
  program.ops.back().body = 1;
  op("repeat", {{Expr::Kind::body, 1}});
  ASSERT_TRUE(is_valid(program));
  EXPECT_THAT(text(), HasSubstr("def f(x):\n    def g(a):\n        return torch.add(a, b)\n    b = x.exp()\n"));
}

TEST_F(Rendering, WhatAKernelWroteIsReturned) {
  const Expr x = input();
  const Expr target = op("torch.empty_like", {x});
  program.ops.push_back({.target = "halve[(1,)]", .args = {x, target}, .writes = true});
  EXPECT_THAT(text(), HasSubstr("    halve[(1,)](x, a)\n    return a\n"));
}

TEST(TensorSource, AWrapperTakesTheGradientOrIsGivenOne) {
  Value value = tensor({2});
  value.requires_grad = true;
  value.wrapper = "distribute_tensor({grad}, mesh)";
  EXPECT_EQ(tensor_source(value, ""), "distribute_tensor(torch.ones(2, requires_grad=True), mesh)");
  value.wrapper = "Pair({plain}, {plain})";
  EXPECT_EQ(tensor_source(value, ""), "Pair(torch.ones(2), torch.ones(2)).requires_grad_()");
}

}  // namespace
}  // namespace torchtriage
