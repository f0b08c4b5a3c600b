#include <cstdio>
#include <fstream>
#include <sstream>

#include <gmock/gmock.h>
#include <unistd.h>

#include "minimizer/source/reduce.hpp"

namespace torchtriage {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

/// The agent's own parser, which needs no PyTorch. Nodes come one to a line, and then the text.
std::shared_ptr<const Syntax> parse_python(const std::string& text) {
  const std::string file = testing::TempDir() + "source_test_" + std::to_string(getpid());
  std::ofstream(file) << text;
  const std::string command = "PYTHONPATH='" TESTS_DIR "/../src/agent' python3 -B -S '" TESTS_DIR
                              "/unit/minimizer/print_nodes.py' < '" +
                              file + "' 2>/dev/null";
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> pipe(popen(command.c_str(), "r"), pclose);
  std::stringstream output;
  for (int c = 0; (c = std::fgetc(pipe.get())) != EOF;) output.put(static_cast<char>(c));
  std::remove(file.c_str());
  auto syntax = std::make_shared<Syntax>();
  for (Node node; output >> node.parent >> node.type >> node.field >> node.begin >> node.end >> node.line >>
                  node.name >> node.stored >> node.statement;) {
    if (node.name == "-") node.name.clear();
    if (node.parent != kNoNode)
      syntax->nodes.at(static_cast<std::size_t>(node.parent))
          .children.push_back(static_cast<NodeId>(syntax->nodes.size()));
    syntax->nodes.push_back(node);
  }
  if (syntax->nodes.empty()) return nullptr;
  syntax->text = output.str().substr(output.str().find("\nTEXT\n") + 6);
  return syntax;
}

class SourcePass : public testing::Test {
 protected:
  void given(const std::string& text) { syntax = parse_python(text); }

  [[nodiscard]] NodeId node(const std::string& start, const std::string& type) const {
    for (const NodeId id : syntax->find(0, type)) {
      if (syntax->text_of(id).starts_with(start)) return id;
    }
    ADD_FAILURE() << "no " << start;
    return 0;
  }

  [[nodiscard]] Patches patches(Patches (*pass)(const Scene&)) const {
    return pass({*syntax, guilty, [this]() -> const Observation& { return observed; }});
  }

  [[nodiscard]] std::string text(const Patch& patch) const {
    return Source{parse_python(Source{syntax, patch}.text())}.text();
  }

  /// The tidy text after each patch of the pass.
  [[nodiscard]] std::vector<std::string> offers(Patches (*pass)(const Scene&)) const {
    std::vector<std::string> texts;
    for (const Patch& patch : patches(pass)) texts.push_back(text(patch));
    return texts;
  }

  std::shared_ptr<const Syntax> syntax;
  std::vector<NodeId> guilty;
  Observation observed;
};

TEST_F(SourcePass, WhatIsOnlyUsedByUnusedCodeIsUnused) {
  given(
      "import os\nimport torch\ndef helper():\n return os.sep\ndef dead():\n return helper()\nnet = make()\n"
      "net.a = 1\nx = 1\ny = fail(x)\n");
  guilty = {node("y =", "Assign")};
  Patch all;
  for (const Patch& patch : patches(drop_unused)) all.insert(patch.begin(), patch.end());
  EXPECT_EQ(text(all), "import torch\n\nx = 1\ny = fail(x)\n");
}

TEST_F(SourcePass, WhatNeverRanGoesAndAnEndlessLoopEnds) {
  given("while True:\n if rare:\n  save()\n step()\nfinish()\n");
  observed.ran = {node("while", "While"), node("if", "If"), node("step", "Expr")};
  observed.unfinished_loops[node("while", "While")] = 3;
  EXPECT_THAT(offers(cut_what_did_not_run),
              ElementsAre("for _ in range(3):\n    if rare:\n        pass\n    step()\n"));
}

TEST_F(SourcePass, TheFailingStatementIsTriedAloneOnItsValues) {
  given(
      "import torch\nclass M:\n def forward(self, x):\n  y = bad(x, self.scale)\n  return more(y)\n"
      "torch.compile(M(), fullgraph=True)(load())\n");
  guilty = {node("torch.compile", "Expr"), node("y =", "Assign")};
  observed.values = {{node("x", "Name"), {"torch.ones(3)"}}, {node("self.scale", "Attribute"), {"2"}}};
  EXPECT_THAT(offers(isolate_failing_statement).at(0),
              HasSubstr("def f(x, scale):\n    y = bad(x, scale)\n    return y\n\n\n"
                        "torch.compile(f, fullgraph=True)(torch.ones(3), 2)\n"));
}

TEST_F(SourcePass, BranchesAndLoopsAreUnwrapped) {
  given("if a:\n b()\nelif c:\n d()\nfor x, y in loader:\n e(x)\n");
  observed.values[node("x, y", "Tuple")] = {"(1, 2)"};
  const auto texts = offers(unwrap_blocks);
  EXPECT_THAT(texts, Contains(HasSubstr("if a:\n    b()\nelse:\n    d()\n")));
  EXPECT_THAT(texts, Contains(testing::StartsWith("if c:\n    d()\nfor")));
  EXPECT_THAT(texts, Contains(testing::EndsWith("x, y = (1, 2)\ne(x)\n")));
}

TEST_F(SourcePass, ItemsGoWithTheirCommas) {
  given("@wrap\ndef f(a: int, *rest) -> int:\n return g(a, k={1: 2, **rest})\n");
  EXPECT_THAT(offers(drop_items),
              testing::IsSupersetOf({"def f(a: int, *rest) -> int:\n    return g(a, k={1: 2, **rest})\n",
                                     "@wrap\ndef f(a, *rest) -> int:\n    return g(a, k={1: 2, **rest})\n",
                                     "@wrap\ndef f(a: int, *rest):\n    return g(a, k={1: 2, **rest})\n",
                                     "@wrap\ndef f(a: int, *rest) -> int:\n    return g(k={1: 2, **rest})\n",
                                     "@wrap\ndef f(a: int, *rest) -> int:\n    return g(a, k={1: 2})\n"}));
}

TEST_F(SourcePass, AnExpressionGivesWayToAPartOrAValue) {
  given("f((a + b).relu() * 2)\n");
  EXPECT_THAT(offers(use_parts), testing::IsSupersetOf({"f((a + b) * 2)\n", "f(b.relu() * 2)\n"}));
  observed.values[node("a + b", "BinOp")] = {"torch.ones(3)"};
  EXPECT_THAT(offers(use_values), ElementsAre("f(torch.ones(3).relu() * 2)\n"));
}

TEST_F(SourcePass, ALayerThatKeepsTheShapeIsBypassed) {
  given("y = head(block(x))\n");
  observed.values = {{node("x", "Name"), {"torch.ones(4)"}},
                     {node("block", "Call"), {"torch.ones(4)"}},
                     {node("head", "Call"), {"torch.ones(1)"}}};
  EXPECT_THAT(offers(bypass_layers), ElementsAre("y = head(x)\n"));
}

TEST_F(SourcePass, InliningKeepsTheCallersVariablesApart) {
  given("def g(x, k=2):\n t = x * k\n return t + 1\nt = 5\ny = g(a - b)\nuse(t, y)\n");
  observed.callees[node("g(a", "Call")] = node("def g", "FunctionDef");
  EXPECT_THAT(offers(inline_calls), ElementsAre(testing::EndsWith("t = 5\nt_ = (a - b) * 2\ny = t_ + 1\nuse(t, y)\n")));
}

TEST_F(SourcePass, AParameterGoesWithItsArgument) {
  given("def g(x, unused, y):\n return x + y\ncompiled(1, 2, y=3)\n");
  observed.callees[node("compiled", "Call")] = node("def g", "FunctionDef");
  EXPECT_THAT(offers(drop_parameters), ElementsAre("def g(x, y):\n    return x + y\n\n\ncompiled(1, y=3)\n"));
}

TEST_F(SourcePass, AModuleBecomesAFunction) {
  given(
      "class M(Module):\n def __init__(self):\n  super().__init__()\n  self.w = 2\n def forward(self, x):\n"
      "  return x * self.w\nrun(M())\n");
  EXPECT_THAT(offers(flatten_modules), ElementsAre("w = 2\n\n\ndef f(x):\n    return x * w\n\n\nrun(f)\n"));
}

TEST_F(SourcePass, AVariableIsInlinedUpToItsNextAssignment) {
  given("x = a + b\nx = x * 2\nuse(x, x)\n");
  EXPECT_THAT(offers(inline_variables), ElementsAre("x = (a + b) * 2\nuse(x, x)\n"));
}

TEST_F(SourcePass, EqualNumbersShrinkTogether) {
  given("f(64, 1, 64)\n");
  EXPECT_THAT(offers(shrink_numbers), ElementsAre("f(2, 1, 2)\n", "f(3, 1, 3)\n"));
}

TEST_F(SourcePass, ARecordIsMadeUpButForWhatIsReadFromIt) {
  given("load('{\"name\": \"Ada\", \"born\": \"1815-12-10\", \"age\": 36}')['age']\n");
  EXPECT_THAT(offers(make_up_data),
              testing::IsSupersetOf({"load(\"{}\")[\"age\"]\n",
                                     "load('{\"xxxx\": \"xxx\", \"xxxx\": \"1111-11-11\", \"age\": 11}')[\"age\"]\n"}));
}

TEST_F(SourcePass, EqualStringsStayEqualAndNumbersAreRounded) {
  given("f({'ada': 36.6}['ada'], 'a', 5550123)\n");
  EXPECT_THAT(offers(make_up_data), ElementsAre("f({\"ada\": 40.0}[\"ada\"], \"a\", 6000000)\n",
                                                "f({\"b\": 36.6}[\"b\"], \"a\", 5550123)\n"));
}

TEST_F(SourcePass, OptionsAndPlainNumbersCostNoTrial) {
  given("torch.compile(f, backend='eager')(x.to('cuda'), 0.25, 1e-05, 2147483647, 768, 'xx 11')\nraise E('why')\n");
  EXPECT_THAT(patches(make_up_data), testing::IsEmpty());
}

TEST_F(SourcePass, ABackendReplacesTheModeAndKeepsTheRest) {
  given("@torch.compile\ndef g():\n pass\ntorch.compile(h, mode='max-autotune', dynamic=True)\n");
  EXPECT_EQ(text(use_backend(*syntax, "eager")),
            "@torch.compile(backend=\"eager\")\ndef g():\n    pass\n\n\n"
            "torch.compile(h, backend=\"eager\", dynamic=True)\n");
}

class TextOracle : public Oracle<Source>, public SourceTools {
 public:
  explicit TextOracle(std::size_t lookahead) : lookahead_(lookahead) {}

  Verdict judge(const Source& source) override {
    const std::string text = source.text();
    const bool fails = text.find("prepare(") != std::string::npos && text.find("boom(a)") != std::string::npos;
    successes += static_cast<int>(fails);
    return fails ? Verdict::same : Verdict::passes;
  }
  bool runs(const Source& source) override { return source.text().find("boom(a)") != std::string::npos; }
  [[nodiscard]] std::size_t lookahead() const override { return lookahead_; }
  std::shared_ptr<const Syntax> parse(const std::string& text) override { return parse_python(text); }
  Observation observe(const Source& /*source*/) override { return {}; }
  std::vector<int> failing_lines(const Source& /*source*/) override { return {}; }

  int successes = 0;

 private:
  std::size_t lookahead_;
};

TEST(SourceSearch, EndsAtTheCauseWhateverTheLookahead) {
  const auto start =
      parse_python("import json\nprepare(1, 2)\nfor i in range(9):\n log(i)\n if i:\n  log(boom(a) + 1)\nsave()\n");
  for (const std::size_t lookahead : {0U, 5U}) {
    TextOracle oracle(lookahead);
    SourceSearch search(oracle, {start, {}, {{"data.txt", "/data.txt"}}});
    SourceReducer reducer(search, oracle);
    ASSERT_TRUE(reducer.start());
    reducer.reduce();
    EXPECT_EQ(search.best().text(), "prepare()\nboom(a)\n");
    EXPECT_TRUE(search.best().files.empty());
  }
}

TEST(SourceSearch, ARunOfSuccessesTakesFewTrials) {
  TextOracle oracle(0);
  SourceSearch search(oracle, {parse_python("prepare(b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)\nboom(a)\n")});
  SourceReducer(search, oracle).reduce();
  EXPECT_EQ(search.best().text(), "prepare()\nboom(a)\n");
  EXPECT_LE(oracle.successes, 6);
}

TEST_F(SourcePass, AListOfOneItemGivesWayToIt) {
  given("layers = nn.ModuleList([A()])\nfor layer in layers:\n x = layer(x)\ny = layers[0](x) + [b][0]\n");
  EXPECT_THAT(offers(unwrap_single_items),
              testing::IsSupersetOf({HasSubstr("layers = A()\nlayer = layers\nx = layer(x)\ny = layers(x) + [b][0]"),
                                     HasSubstr("(x) + b\n")}));
}

TEST_F(SourcePass, AnObjectThatOnlyHoldsAttributesBecomesVariables) {
  given("box = Box.__new__(Box)\nModule.__init__(box)\nbox.w = 2\nbox.register_buffer('b', 3)\nuse(box.w, box.b)\n");
  EXPECT_THAT(offers(dissolve_objects), ElementsAre("w = 2\nb = 3\nuse(w, b)\n"));
  given("box = Box()\nbox.w = 2\nuse(box)\n");
  EXPECT_THAT(offers(dissolve_objects), testing::IsEmpty());
}

TEST_F(SourcePass, AModuleThatHasToStayLosesItsSetUp) {
  given(
      "class M(Module):\n def forward(self):\n  return self.w\nm = M.__new__(M)\nModule.__init__(m)\nm.w = "
      "2\nexport(m)\n");
  EXPECT_THAT(offers(lift_attributes), ElementsAre(HasSubstr("return w\n\n\nm = M()\nw = 2\nexport(m)\n")));
}

TEST_F(SourcePass, AWrapperGivesWayToWhatItCalls) {
  given("class M(Module):\n def forward(self, x):\n  return rnn(x)[0]\nexport(M())\n");
  EXPECT_THAT(offers(skip_wrappers), ElementsAre("export(rnn)\n"));
  given("functional_call(net, {}, (x, y))\n");
  EXPECT_THAT(offers(call_directly), ElementsAre("net(x, y)\n"));
}

TEST_F(SourcePass, AnUnusedInputOfAnExportGoesWithItsShape) {
  given(
      "class M(Module):\n def forward(self, x, y):\n  return x\ntorch.export.export(M(), (a, b), dynamic_shapes={'x': "
      "d, 'y': None})\n");
  EXPECT_THAT(offers(drop_exported_inputs),
              ElementsAre(testing::AllOf(HasSubstr("(self, x)"), HasSubstr("(a,), dynamic_shapes={\"x\": d})"))));
}

TEST_F(SourcePass, AParameterGoesThroughAWrapperToo) {
  given("def g(unused, x):\n return x\nvmap(g)(a, b)\n");
  guilty = {node("vmap", "Expr")};
  EXPECT_THAT(offers(drop_wrapped_parameters), ElementsAre("def g(x):\n    return x\n\n\nvmap(g)(b)\n"));
}

TEST_F(SourcePass, AnImportIsUnusedThoughAnAttributeHasItsName) {
  given("import torch\nfrom torch import nn\ntorch.nn.ReLU()\n");
  EXPECT_THAT(offers(drop_unused), ElementsAre("import torch\n\ntorch.nn.ReLU()\n"));
}

TEST_F(SourcePass, TheSizesOfALibrarysModelAreNeverLeftToTheirDefaults) {
  given("LlamaConfig(hidden_size=2, eps=0.1)\n");
  EXPECT_THAT(offers(drop_items), ElementsAre("LlamaConfig(hidden_size=2)\n"));
}

}  // namespace
}  // namespace torchtriage
