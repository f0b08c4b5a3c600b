#include "report/privacy.hpp"

#include <gmock/gmock.h>

#include "report/issue.hpp"
#include "report/secret_marks.hpp"

namespace torchtriage {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

Finding finding_of(const char* form, const char* unfinished = "") {
  return {.blame = Blame::compiler, .repro = {{.verified = true, .form = form}}, .unfinished = unfinished};
}

TEST(Privacy, AReproWithDataOrMuchSourceIsPrivate) {
  std::string many;
  for (int line = 0; line < 61; ++line) many += "x = x.sin()\n";
  for (const std::string& repro : std::vector<std::string>{
           "f('{\"name\": \"Ada\"}')\n", "f(\"my knee hurts\")\n", "f(\"ada@example.com\")\n", "f(\"1815-12-10\")\n",
           "f(\"Ada, plasma donor at the library\")\n", "assert f(\"Ada Lovelace\")\n", "f(\"患者\")\n",
           "torch.tensor([[1.23, 2.34, 3.45], [4.56, 5.67, 6.78], [7.89, 8.91, 9.12]])\n", many})
    EXPECT_NE(why_private(finding_of("frame"), repro), "") << repro;
  EXPECT_NE(why_private(finding_of("program", "budget"), "f(x)\n"), "");
}

TEST(Privacy, AnOrdinaryReproIsNot) {
  for (const char* repro :
       {"# Expected: Unsupported: Call to Something\nf(torch.ones(3), \"a\")\n",
        "torch.compile(f, backend=\"aot_eager\")\n", "raise ValueError(\"No kernel for this\")\n",
        "getattr(nn, \"Linear\")\n", "assert f(x), \"It is wrong\"\n", "torch._check(n > 0, lambda: \"must be so\")\n",
        "torch.einsum(\"bij,bjk->bik\", a, b)\n",
        "f('{\"xxxx\": \"xx xxx\", \"xxx\": \"1111-11-11\", \"age\": 111111}')\n",
        "lib.define(\"twice(Tensor x) -> Tensor\")\n", "torch.tensor([3.4e38, 0.125, 1000.0, 20000.0])\n"})
    EXPECT_EQ(why_private(finding_of("frame"), repro), "") << repro;
  EXPECT_EQ(why_private(finding_of("dynamo", "budget"), "f(x)\n"), "");
}

TEST(Privacy, TheDraftHasNeitherAPrivateReproNorWhatQuotesIt) {
  Finding finding = finding_of("frame");
  finding.title = finding.failure.evidence = "Unsupported: cannot parse Ada Lovelace";
  const std::string draft = issue_text(finding, {}, {"parse(\"Ada Lovelace\")\n", "in parse(\"Ada Lov"}, {{}, {}});
  EXPECT_THAT(draft, AllOf(HasSubstr("left out"), HasSubstr("cannot parse REDACTED"), Not(HasSubstr("Ada"))));
}

TEST(Privacy, DataThatTheSearchMadeUpStaysOutOfTheTitleAndTheDraft) {
  for (const char* first_step : {"f(\"Ada Lovelace\")\n", "f('{\"name\": \"Ada Lovelace\", \"age\": 36}')\n"}) {
    Finding finding = finding_of("frame");
    finding.title = finding.failure.message = "KeyError: 'Ada Lovelace' in 'Encoder'";
    finding = with_data_noted(finding, "frame", {std::string("class Encoder: pass\n") + first_step});
    EXPECT_EQ(finding.title, "KeyError: 'REDACTED' in 'Encoder'");
    finding.failure.evidence = finding.failure.message;
    EXPECT_THAT(issue_text(finding, {}, {"f(\"a\")\n", finding.failure.evidence}, {{}, {}}), Not(HasSubstr("Ada")));
  }
}

TEST(Privacy, ShortDataIsRemovedFromGraphsAndSourceAlike) {
  for (const char* form : {"frame", "dynamo"}) {
    Finding finding = finding_of(form);
    finding.title = finding.failure.message = "KeyError: 'Alice' at 90210, in Alicent of size 1902100";
    finding = with_data_noted(finding, form, {R"(f("Alice", "90210"))"});
    EXPECT_EQ(finding.title, "KeyError: 'REDACTED' at REDACTED, in Alicent of size 1902100") << form;
  }
}

TEST(Privacy, WithoutAReproAnyRecordThatTheErrorQuotesIsData) {
  Finding finding = finding_of("frame");
  const std::string message = finding.failure.message = "KeyError: 'Ada Lovelace' in 'weight'";
  EXPECT_EQ(without_data({{}, {}}, finding, "")(message), message);
  finding.repro.reset();
  EXPECT_EQ(without_data({{}, {}}, finding, "")(message), "KeyError: 'REDACTED' in 'weight'");
}

TEST(Redactor, AShortPasswordOfTheRunGoesWhereItIsAWholeWord) {
  const TemporaryFolder folder;
  const std::string log = "denied for ab12c\\nab12c, in cab12c0";
  write_file(folder.path() / "output.log", log);
  mark_secrets(folder.path(), Redactor({}, {{"DB_PASSWORD", "ab12c"}}));
  Redactor later({}, {});
  recall_secrets(folder.path(), later);
  EXPECT_EQ(later(log), "denied for REDACTED\\nREDACTED, in cab12c0");
}

TEST(Redactor, ANameThatIsAlsoCodeGoesOnlyWhereItNamesSomebody) {
  const Redactor redact({.users = {"max"}, .hosts = {"triton"}}, {});
  const std::string code = R"(import triton; compile(f, mode="max-autotune"); clamp(x, max=1); aten.clamp_max.default)";
  EXPECT_EQ(redact(code), code);
  EXPECT_EQ(redact("/scratch/max/run max@node user=max"), "/scratch/USER/run USER@node user=USER");
}

TEST(Redactor, KnowsALoginAndAShortPassword) {
  const Redactor redact({}, {});
  EXPECT_EQ(redact("wandb login " + std::string(20, 'a') + std::string(20, '7') + " && run --password ab12c"),
            "wandb login REDACTED && run --password REDACTED");
}

TEST(Redactor, LeavesWhatACompilerPrintsAlone) {
  const Redactor redact({}, {{"PWD", "/srv/project"}, {"SSH_AUTH_SOCK", "/run/agent"}, {"MAX_TOKENS", "100000"}});
  for (const char* text : {
           R"(  File "/srv/project/train.py", line 12, in forward, /run/agent, 100000)",
           "def forward(self, token: torch.Tensor, key: Optional[Tensor] = None, password: str = None):",
           "client = Client(api_key=api_key, password=args.password, token=os.environ['HF_TOKEN'])",
           "secret = load_secret(path); auth = self.auth; key = self.k_proj(hidden_states)",
           R"(tokenizer.pad_token = "<|endoftext|>"; {"eos_token": "</s>", "max_tokens": 100000, "key": "attention"})",
           R"(headers = {"Authorization": f"{scheme}"}; names = ["token", "position_ids"])",
           "KeyError: 'encoder.layers.11.self_attn.k_proj.weight'",
           "Missing key: model.layers.10.mlp.fc1.weight; key=layer1_conv2_bias",
           "the backward pass: failed in post_grad_custom_pass=remove_noop_ops",
           "'post_grad_custom_pre_pass': 'my_fusions', signature: (Tensor self, int64_t dim)",
           "fx graph cache miss for key fq3wuxh5n7zk2c4b6mdyrtlvjpa3e5gso7i2xw4znc6ubkhm3dty",
           R"({"key": "fq3wuxh5n7zk2c4b6mdyrtlvjpa3e5gso7i2xw4znc6ubkhm3dty", "components": []})",
           "/tmp/x/7c/c7cwuxh5n7zk2c4b6mdyrtlvjpa3e5gso7i2xw4znc6ubkhm3dty.main.cpp:12:3: error",
           "triton/0/QF3WUXH5N7ZK2C4B6MDYRTLVJPA3E5GSO7I2XW4ZNC6UBKHM3DTA/triton_poi_fused_add_mul_0.cubin",
           "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, GPU-3f2504e0-4f89-11d3-9a0c-0305e82c3301",
           "cpp_fused__native_batch_norm_legit_no_training_convolution_relu_12 at 0x7f3a2c4b6d80",
           "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64_warpgroupsize1x1x1_execute_segment_k_off",
           "undefined symbol: _ZN3c104impl3cow11cow_deleterEPv, _ZN2at4_ops5zeros4callEN3c108ArrayRefINS2_6SymIntEEE",
           "Qwen2VLForConditionalGeneration hf_DistilBert XLMRobertaXLForQuestionAnswering "
           "GPT2LMHeadModelWithValueHead",
           "ScaledDotProductFlashAttentionForCpuBackward0 cudaErrorMisalignedAddress CUBLAS_STATUS_NOT_INITIALIZED",
           "task-specific-fine-tuning-of-models meta-llama/Llama-3.1-8B-Instruct TinyLlama-1.1B-Chat-v1.0",
           "https://example.com:8080/@team/docs?page=2&key=name tcp://127.0.0.1:29500",
           "train.py --max-tokens 100000 --tokenizer bert-base --key-file key.pem --use-auth-token --epochs 3",
           R"x(def forward(self, cur_token: "i64[1, 1]", token: "f32[0]"):)x",
           "Basic block has no terminator; invalid token index; Unexpected token: identifier",
       })
    EXPECT_EQ(redact(text), text);
}

TEST(QuotedLines, LoseTheStringsThatReadLikeRecords) {
  EXPECT_EQ(without_records(R"(x = W["Ann Lee 1984-03-02"] * W["bias"])"), R"(x = W["..."] * W["bias"])");
}

TEST(Draft, QuotesTheReprosOwnErrorAndSaysIfTheSearchWasCutShort) {
  Finding finding = finding_of("dynamo", "budget");
  finding.repro->verified = true;
  finding.title = "ValueError: size 4096 is too large";
  const std::string log =
      "Traceback (most recent call last):\n  File \"repro.py\", line 1, in f\nValueError: size 2 is too large\n";
  EXPECT_THAT(issue_text(finding, {}, {"f(x)\n", log}, {{}, {}}),
              AllOf(HasSubstr("cut short"), Not(HasSubstr("4096"))));
  finding.failure.kind = FailureClass::wrong_result;
  finding.failure.fatal = false;
  EXPECT_THAT(issue_text(finding, {}, {"f(x)\n", log + "nanobind: leaked 4 instances!\n"}, {{}, {}}),
              AllOf(Not(HasSubstr("4096")), Not(HasSubstr("nanobind"))));
}

}  // namespace
}  // namespace torchtriage
