#include <gtest/gtest.h>

#include "logs.hpp"

namespace torchtriage::logs {
namespace {

using Pairs = std::vector<std::pair<std::string, std::string>>;

std::string signature(const std::string& log) { return root_cause(log).signature; }
std::string signature_of_error(const std::string& exception) { return signature(traceback(kLowering, exception)); }

TEST(Signature, HoldsClassFrameTypeAndMessage) {
  EXPECT_EQ(signature_of_error("KeyError: 'buf35'"),
            "inductor_error | torch/_inductor/lowering.py:make_view | KeyError: NAME");
}

TEST(Signature, SurvivesEveryWrapper) {
  const std::string error = "KeyError: 'buf1'";
  const std::string inner = traceback(kLowering, error);
  const std::vector<std::string> wrapped{
      traceback(kBackward + kLowering, "torch._inductor.exc.InductorError: " + error),
      traceback(kDynamo + kLowering, "torch._dynamo.exc.BackendCompilerFailed: backend='mine' raised:\n" + error),
      inner + kCause + traceback(kDynamo, "torch._dynamo.exc.BackendCompilerFailed: debug_wrapper raised " + error),
      inner + kCause + traceback(kMain, "RuntimeError: the step failed"),
      traceback(kMain, "OSError: no cache") +
          "\nDuring handling of the above exception, another exception occurred:\n\n" + inner,
      traceback(kMain + kInductor,
                "torch._inductor.exc.InductorError: SubprocException: An exception occurred in a "
                "subprocess:\n\nName=kernel\n" +
                    inner),
      traceback(kMain, "KeyError: Caught KeyError in DataLoader worker process 0.\nOriginal " + inner),
      traceback(kMain,
                "torch.multiprocessing.spawn.ProcessRaisedException: \n\n"
                "-- Process 1 terminated with the following error:\n" +
                    inner),
      "concurrent.futures.process._RemoteTraceback: \n\"\"\"\n" + inner + "\"\"\"\n" + kCause + traceback(kMain, error),
      "Exception in thread Thread-1 (work):\n" + inner};
  for (const std::string& log : wrapped) {
    const std::vector<Failure> failures = classify(log);
    ASSERT_EQ(failures.size(), 1U) << log;
    EXPECT_EQ(failures[0].signature, signature(inner)) << log;
    EXPECT_EQ(failures[0].exception, "KeyError") << log;
  }
}

TEST(Signature, SurvivesPytest) {
  const std::string start =
      "____________ test_step ____________\n\n    def test_step():\n>       model(x)\n\n"
      "tests/test_net.py:9: \n_ _ _ _ _ _ _ _ _ _ _ _\n";
  const std::string error = "E       torch._inductor.exc.InductorError: KeyError: 'buf2'\n";
  const std::string end =
      "====== short test summary info ======\nFAILED tests/test_net.py::test_step - torch._ind...\n";
  const std::string file = kTorch + "_inductor/lowering.py";
  const std::string long_form = start +
                                "\nx = 3\n\n    def make_view(x):\n        def helper(): pass\n"
                                ">       raise KeyError(x)\n" +
                                error + "\n" + file + ":40: InductorError\n" + end;
  const std::string short_form = start + file + ":40: in make_view\n    raise KeyError(x)\n" + error + end;
  for (const std::string& log : {long_form, short_form, prefixed("> ", long_form)}) {
    EXPECT_EQ(classes(log), "inductor_error") << log;
    EXPECT_EQ(signature(log), signature_of_error("KeyError: 'buf1'")) << log;
    EXPECT_EQ(root_cause(log).user_line, (SourceLine{"tests/test_net.py", 9, "test_step", "model(x)"})) << log;
  }
}

TEST(Signature, IgnoresWhatShrinkingChanges) {
  const Pairs same{{"shape [8, 16, 3] is invalid for input of size 384", "shape [2] is invalid for input of size 1"},
                   {"got torch.Size([4, s77]) and (3,)", "got torch.Size([]) and (1, 2)"},
                   {"cannot be multiplied (4x8 and 3x2)", "cannot be multiplied (1x1 and 2x1)"},
                   {"expected 4D input, size 2*s0 + 1", "expected 2D input, size 3"},
                   {"bad arg12_1 or tmp5 in add_7", "bad primals_1 or tmp0 in add"},
                   {"l_self_modules_fc_weight_ in triton_poi_fused_add_mul_3", "l_x_ in triton_red_fused_sum_0"},
                   {"guard on L['self'].layers[0].scale failed", "guard on L['x'] failed"},
                   {"input 0 (images) and input 39 (centres) alias", "input 0 (a) and input 1 (b) alias"},
                   {"<Foo object at 0x7f12ab> in /home/a/b.py:3", "<Foo object at 0x55c0> in /tmp/t/repro.py:19"},
                   {"got FakeTensor(..., size=(3, 4), grad_fn=<AddBackward0>)", "got FakeTensor(..., size=())"},
                   {"f(*(FakeTensor(..., size=(3,)), [1, 2]), **{'dim': 1}): no", "f(*(2,), **{}): no"},
                   {"expected size 2==2, stride 4==1 at dim=1; expected size 4==4, stride 1==2 at dim=2",
                    "expected size 3==3, stride 2==1 at dim=0"}};
  for (const auto& [large, small] : same) {
    EXPECT_EQ(signature_of_error("ValueError: " + large), signature_of_error("ValueError: " + small));
  }
}

TEST(Signature, KeepsWhatTellsBugsApart) {
  const std::string non_tensor =
      "torch._dynamo.exc.Unsupported: torch.* op returned non-Tensor\n\n"
      "  Developer debug context: example_value type: bool; target: <built-in function ";
  const std::string lowering = "torch._inductor.exc.LoweringException: AssertionError: \n  target: aten.";
  const std::string strides = "AssertionError: expected size 2==2, stride 4==1 at dim=1\nError in op: aten.";
  const Pairs different{{"KeyError: torch.uint32", "KeyError: torch.uint16"},
                        {"KeyError: 'x'", "IndexError: 'x'"},
                        {"ValueError: MulBackward0 failed", "ValueError: MulBackward1 failed"},
                        {"ValueError: aten.conv2d", "ValueError: aten.conv3d"},
                        {non_tensor + "is_a>", non_tensor + "is_b>"},
                        {lowering + "sin.default", lowering + "cos.default"},
                        {strides + "sort", strides + "topk"}};
  for (const auto& [one, other] : different) EXPECT_NE(signature_of_error(one), signature_of_error(other));
  EXPECT_NE(signature_of_error("KeyError: 1"), signature(traceback(kInductor, "KeyError: 1")));
}

TEST(Signature, BareAssertionsDifferByTheirCode) {
  const auto asserting = [](const std::string& code) {
    return signature(traceback(kInductor + frame(kTorch + "_inductor/ir.py", "create", code), "AssertionError"));
  };
  EXPECT_NE(asserting("assert sizes"), asserting("assert strides"));
}

TEST(Signature, AToolchainErrorIsItsFirstErrorLine) {
  const std::string first = signature(cpp_error("/a/b/c.cpp:32:5: error: no match for ‘max(int16_t&, int&)’ at tmp5"));
  EXPECT_EQ(first,
            signature(cpp_error("/d/e.cpp:9:1: error: no match for 'max(int16_t&, int&)' at tmp0\nx: error: y")));
  EXPECT_NE(first, signature(cpp_error("/a/b/c.cpp:32:5: error: no match for ‘max(int8_t&, int&)’ at tmp5")));
}

TEST(Signature, TheGistIsTheSameCompiledAndEager) {
  const std::string error = "IndexError: index 9 is out of range";
  const Failure eager = root_cause(traceback(kMain + in_torch("nn/functional.py", "embedding"), error));
  const Failure compiled = root_cause(traceback(kMain + frame(kGenerated, "call"), error));
  EXPECT_NE(eager.signature, compiled.signature);
  EXPECT_EQ(eager.gist, compiled.gist);
}

TEST(Fingerprint, IsShortAndFollowsTheSignature) {
  EXPECT_EQ(fingerprint_of("a").size(), 12U);
  EXPECT_NE(fingerprint_of("a"), fingerprint_of("b"));
  // Users keep fingerprints in files, so the hash may never change.
  EXPECT_EQ(fingerprint_of("a"), "fe341068c4cd");
}

}  // namespace
}  // namespace torchtriage::logs
