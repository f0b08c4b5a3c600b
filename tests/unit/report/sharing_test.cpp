#include <gmock/gmock.h>

#include "report/fingerprint.hpp"
#include "report/issue.hpp"
#include "report/known.hpp"
#include "report/labels.hpp"
#include "report/markup.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

Redactor redactor() {
  return {{{"/data/people/jdoe/"}, {"jdoe", "root"}, {"gpu-17.lab.example"}},
          {{"WANDB_API_KEY", "plainlettersonly"}, {"TOKENIZERS_PARALLELISM", "disabled"}}};
}

TEST(Redactor, RemovesNamesAndSecrets) {
  const std::string hub = "hf_" + std::string(30, 'a');
  const std::map<std::string, std::string> cases{
      {"-I/data/people/jdoe/env /home/other/x", "-I~/env ~/x"},
      {"jdoe jdoe@gpu-17 gpu-17.lab.example /scratch/run_jdoe", "USER USER@HOST HOST /scratch/run_USER"},
      {"/tmp/torchinductor_root/ab", "/tmp/torchinductor_USER/ab"},
      {"key plainlettersonly and " + hub, "key REDACTED and REDACTED"},
      {"https://me:hunter2@example.com/x", "https://REDACTED@example.com/x"},
      {R"(login(password="correct-horse"), --token ab12cd34)", R"(login(password="REDACTED"), --token REDACTED)"},
      {"run --pass correcthorse DB_PASS=abcdefg password=letmein",
       "run --pass REDACTED DB_PASS=REDACTED password=REDACTED"},
      {"password=mysecretpassword", "password=REDACTED"},
      {"cut at plainlett...", "cut at REDACTED..."},
      {"\xff jdoe", "\xff USER"}};
  for (const auto& [text, clean] : cases) EXPECT_EQ(redactor()(text), clean);
}

TEST(Redactor, LeavesCodeAndCommonWordsAlone) {
  for (const char* text :
       {"token = self.embed2(tokens)", "the root cause is disabled", "key = torch.float16", "cls_token = hidden1 + x",
        "cache key: abc123def", "jdoes", "torch.jdoe(x)", "cls_token = linear1(x)", "cache_key = \"forward\"",
        "--sort-key forward", "-k token tests/test_1.py", "pad_token=eos_token"})
    EXPECT_EQ(redactor()(text), text);
}

TEST(Redactor, LearnsSecretsFromACommand) {
  Redactor redact = redactor();
  redact.learn("DB_PASSWORD=opensesame python train.py --api-key 'letmeinplease'");
  EXPECT_EQ(redact("opensesame, letmeinplease, python"), "REDACTED, REDACTED, python");
}

TEST(Markup, TextStaysText) {
  EXPECT_EQ(fenced("a\n````\n\033[1mb\xff"), "`````\na\n````\nb\n`````\n");
  EXPECT_EQ(code_span("`a`|\n@b", true), "`` `a`\\| @b ``");
  EXPECT_EQ(xml_text("<a b=\"&\">\x01"), "&lt;a b=&quot;&amp;&quot;&gt;");
}

TEST(CommandGuard, BreaksCommandsWhereverTheStreamIsCut) {
  const std::string text = "::a::\nx\r \xc2\xa0::b\nstd::c ###[d]\n";
  for (std::size_t cut = 0; cut <= text.size(); ++cut) {
    CommandGuard guard;
    const std::string first = guard(text.substr(0, cut));
    EXPECT_EQ(first + guard(text.substr(cut)), ": :a::\nx\r \xc2\xa0: :b\nstd::c ### [d]\n");
  }
}

Finding finding_of(FailureClass kind, std::vector<std::string> ops, std::vector<std::string> dtypes = {}) {
  return {.failure = {.kind = kind, .signature = std::string(name_of(kind)) + " | x"},
          .blame = Blame::compiler,
          .repro = {{.python = "repro.py", .verified = true, .ops = std::move(ops), .dtypes = std::move(dtypes)}}};
}

TEST(Fingerprint, OpsCountOnlyWhereTheTextNamesNoBug) {
  const Target one{{"python", "one.py"}};
  const Target two{{"python", "two.py"}};
  for (const FailureClass kind :
       {FailureClass::runtime_crash, FailureClass::codegen_segfault, FailureClass::wrong_result}) {
    const std::string fingerprint = fingerprint_of(finding_of(kind, {"add"}), one);
    EXPECT_EQ(fingerprint, fingerprint_of(finding_of(kind, {"add"}), two));
    EXPECT_NE(fingerprint, fingerprint_of(finding_of(kind, {"sub"}), one));
    EXPECT_NE(fingerprint, fingerprint_of(finding_of(kind, {"add"}, {"int8"}), one));
  }
  EXPECT_EQ(fingerprint_of(finding_of(FailureClass::inductor_error, {"add"}), one),
            fingerprint_of(finding_of(FailureClass::inductor_error, {"sub"}), two));
}

TEST(Fingerprint, ACommandIsTheSameWhereverItsFolderLies) {
  EXPECT_EQ(identity_of({"/a/bin/python3.12", "/b/bert/train.py"}, "/b", ""),
            identity_of({"sh", "-c", "python ./bert/train.py"}, "/c", ""));
  EXPECT_NE(identity_of({"python", "bert/train.py"}, "/b", ""), identity_of({"python", "gpt/train.py"}, "/b", ""));
  EXPECT_NE(identity_of({"python", "train.py"}, "/b", "bert"), identity_of({"python", "train.py"}, "/b", "gpt"));
}

TEST(KnownFile, KeepsWhatPeopleAddedAndStaysSorted) {
  const TemporaryFolder folder;
  const fs::path file = folder.path() / "known.json";
  write_file(file, R"({"format": 1, "failures": [{"fingerprint": "bbbbbbbbbbbb", "owner": "team"}]})");
  EXPECT_EQ(add_known(file, {{"aaaaaaaaaaaa", "timeout", "slow"}, {"bbbbbbbbbbbb"}}), 1);
  EXPECT_EQ(read_known_file(file).at(0).title, "slow");
  EXPECT_THAT(read_file(file), HasSubstr(R"("owner": "team")"));

  for (const char* text :
       {R"({"format": 2, "failures": []})", "<<<<<<< ours", R"({"format": 1, "failures": [{"fingerprint": "b"}]})"}) {
    write_file(file, text);
    EXPECT_THROW(add_known(file, {{"aaaaaaaaaaaa"}}), UsageError);
    EXPECT_EQ(read_file(file), text);
  }
}

TEST(KnownFile, IsReadAsPeopleSaveItAndItsCommentsAreNeverLost) {
  const TemporaryFolder folder;
  const fs::path file = folder.path() / "known.json";
  const std::string plain = "{\"format\": 1,\n\"failures\": [{\"fingerprint\": \"bbbbbbbbbbbb\"}]}\n";
  std::string wide = "\xff\xfe";
  for (const char c : plain) wide += {c, '\0'};
  for (const std::string& text :
       {wide, "\xef\xbb\xbf" + plain, replace_all(plain, "\n", "\r"), "```\n" + plain + "```"}) {
    write_file(file, text);
    EXPECT_EQ(add_known(file, {{"aaaaaaaaaaaa"}}), 1);
    EXPECT_EQ(read_known_file(file).size(), 2);
  }
  for (const std::string& text : {"# ours\n" + plain, "// ours\n" + plain}) {
    write_file(file, text);
    EXPECT_EQ(read_known_file(file).at(0).fingerprint, "bbbbbbbbbbbb");
    EXPECT_THROW(add_known(file, {{"aaaaaaaaaaaa"}}), UsageError);
    EXPECT_EQ(read_file(file), text);
  }
  write_file(file, "{\"failures\": " + std::string(100'000, '[') + std::string(100'000, ']') + ", \"format\": 1}");
  EXPECT_THROW(read_known_file(file), UsageError);
  write_file(file, R"({"format": "1", "failures": []})");
  EXPECT_THAT([&] { read_known_file(file); }, testing::ThrowsMessage<UsageError>(testing::HasSubstr("whole number")));
}

TEST(Labels, FollowTheAblation) {
  Finding finding = finding_of(FailureClass::runtime_crash, {"add"});
  finding.backend = "aot_eager";
  EXPECT_THAT(labels_for(finding), ElementsAre("module: pt2-dispatcher", "module: crash", "triage review"));
  finding.explanation = {{{"backend", "eager", "fails"}}};
  EXPECT_EQ(labels_for(finding).at(0), "module: dynamo");
  finding.explanation->ablation.push_back({"dynamic", "False", "passes"});
  EXPECT_EQ(labels_for(finding).at(0), "module: dynamic shapes");
}

TEST(Issue, SaysWhenTheSearchWasCutShort) {
  Finding finding = finding_of(FailureClass::inductor_error, {"add"});
  EXPECT_THAT(issue_text(finding, {}, {}, redactor()), Not(HasSubstr("cut short")));
  finding.unfinished = "the budget ran out";
  EXPECT_THAT(issue_text(finding, {}, {}, redactor()), HasSubstr("cut short"));
}

TEST(Issue, FitsGitHubWhateverItQuotes) {
  std::string huge;
  for (int line = 0; line < 3000; ++line) huge += std::string(300, '`') + " /data/people/jdoe/x\n";
  Finding finding = finding_of(FailureClass::inductor_error, {"add"});
  finding.title = huge;
  finding.failure.evidence = huge + "the last line";
  const std::string text = issue_text(finding, {}, {huge, finding.failure.evidence, huge}, redactor());
  EXPECT_LE(text.size(), kLongestIssue);
  EXPECT_THAT(text, testing::AllOf(HasSubstr("the last line"), HasSubstr("### Versions"), Not(HasSubstr("jdoe"))));
}

}  // namespace
}  // namespace torchtriage
