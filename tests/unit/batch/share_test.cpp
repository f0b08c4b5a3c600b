#include "batch/share.hpp"

#include <cstdlib>
#include <random>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "classify/classifier.hpp"
#include "report/issue.hpp"
#include "support/json.hpp"
#include "triage/output_folder.hpp"

namespace torchtriage {
namespace {

using testing::HasSubstr;
using testing::Not;
using Words = std::vector<std::string>;

/// What a run came across.
struct Material {
  std::string message = "no kernel";
  std::string repro = "f(x)\n";
  Words command{"python", "train.py"};
  /// The value of a variable that only the run has.
  std::string variable;
};

/// Leaves a folder as a run does, and shares it.
class SharedRun {
 public:
  explicit SharedRun(const Material& material, bool all_repros = false) {
    setenv("TRACKER_TOKEN", material.variable.c_str(), 1);
    const OutputFolder folder = OutputFolder::create(out());
    const Redactor redact = folder.redactor(material.command);
    const std::string log =
        "Traceback (most recent call last):\n  File \"train.py\", line 1, in <module>\nRuntimeError: " +
        material.message + "\n";
    write_file(folder.log(), log);
    Classifier classifier;
    classifier.feed(log);
    Finding finding{.failure = classifier.finish().at(0), .blame = Blame::compiler};
    finding.title = redact(finding.failure.message);
    finding.repro = {
        .python = folder.write_repro(0, {material.repro}, std::nullopt), .verified = true, .form = "frame"};
    folder.write_repro_log("repro.py", log);
    finding.issue = folder.write_beside("repro.py", "issue.md", issue_text(finding, {}, {material.repro, log}, redact));
    folder.write_report({.target = {material.command}, .findings = {finding}});
    unsetenv("TRACKER_TOKEN");
    share(read_overview(out()), out(), copy(), all_repros);
  }

  [[nodiscard]] fs::path out() const { return scratch_.path() / "out"; }
  [[nodiscard]] fs::path copy() const { return scratch_.path() / "copy"; }
  [[nodiscard]] bool is_verified() const { return OutputFolder::read_report(copy()).findings.at(0).repro->verified; }

  /// All that is meant for others to read.
  [[nodiscard]] std::string text() const {
    std::string all = read_file(out() / "issue.md");
    for (const auto& entry : fs::directory_iterator(copy())) all += read_file(entry.path());
    return all;
  }

 private:
  TemporaryFolder scratch_;
};

class Inventor {
 public:
  explicit Inventor(unsigned seed) : random_(seed) {}

  std::string pick(const Words& choices) { return choices[random_() % choices.size()]; }

  std::string jumble(std::size_t size, std::string_view alphabet = kAlphanumeric) {
    std::string text;
    while (text.size() < size) text += alphabet[random_() % alphabet.size()];
    return text;
  }

  /// A secret whose shape gives it away, in text that says nothing about it.
  std::string shaped(std::string& secret) {
    // Small letters alone, so that only the prefix can tell.
    secret = jumble(40, "abcdef0123456789");
    const std::string token =
        pick({"ghp_", "github_pat_", "glpat-", "hf_", "sk-proj-", "xoxb-", "AIza", "ya29.", "npm_", "dop_v1_", "hvs.",
              "sk_live_", "pplx-", "glsa_", "eyJhbGciOiJ9.", "Bearer "}) +
        secret;
    return pick({"", "refused ", "b'no:\\n", "?next=a%20", "(", "\""}) + token +
           pick({"", " again", "'", ").", "&a=1"});
  }

  /// Any secret, after a name that gives it away.
  std::string named(std::string& secret) {
    const std::string form =
        pick({"{}={}", "{}: {}", "'{}': '{}'", R"("{}": "{}")", R"(\"{}\": \"{}\")", "{}=b'{}'", R"({} = "{}")",
              R"(env["{}"] = "{}")", "--{} {}", "https://h.invalid/a?b=1&{}={}&c=2", "<{0}>{1}</{0}>", "{}: str = '{}'",
              "s3://{}:{}@h.invalid/a"});
    secret = jumble(8) + pick({"", "/", "+", "-12-", "@", "!", form.ends_with("'") ? " " : "_"}) + jumble(8);
    const std::string name = pick({"password", "DB_PASSWORD", "api_key", "apiKey", "x-api-key", "client_secret",
                                   "aws_secret_access_key", "AccountKey", "access_token", "db.passwd"});
    return pick({"", "bad settings: ", "{lr: 0.1, "}) + fmt::format(fmt::runtime(form), name, secret) +
           pick({"", " was refused", ", 3}"});
  }

 private:
  static constexpr std::string_view kAlphanumeric = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
  std::mt19937 random_;
};

TEST(Share, NoGeneratedSecretReachesAFileForSharing) {
  constexpr std::size_t kPiece = 8;
  for (unsigned seed = 0; seed < 150; ++seed) {
    Inventor invent(seed);
    Words secrets(5);
    const auto planted = [&](std::string& secret) {
      return seed % 2 == 0 ? invent.shaped(secret) : invent.named(secret);
    };
    Material material{.message = planted(secrets[0])};
    material.repro = "f(x)  # " + planted(secrets[1]) + "\n";
    material.command.push_back(planted(secrets[2]));
    secrets[3] = invent.jumble(9) + invent.pick({" ", "&", "'", "\\", "\""}) + invent.jumble(9);
    material.command.insert(material.command.end(),
                            {invent.pick({"--password", "--wandb-key", "--token"}), secrets[3]});
    material.variable = secrets[4] = invent.jumble(24, "abcdefghijklmnopqrstuvwxyz");
    // The last is cut in two, where the message is cut to length.
    material.message += " for " + secrets[3] + " and " + secrets[4] + std::string(seed * 3, '_') + secrets[4];
    const std::string text = SharedRun(material).text();
    ASSERT_THAT(text, HasSubstr("RuntimeError"));
    for (const std::string& secret : secrets) {
      for (std::size_t at = 0; at + kPiece <= secret.size(); ++at) {
        const std::size_t found = text.find(secret.substr(at, kPiece));
        ASSERT_EQ(found, std::string::npos) << "seed " << seed << ": " << secret << " in "
                                            << text.substr(found - std::min<std::size_t>(found, 60), 150);
      }
    }
  }
}

TEST(Share, AReproThatWasRewrittenIsVerifiedNowhere) {
  const SharedRun plain({});
  EXPECT_TRUE(plain.is_verified());
  EXPECT_THAT(read_file(plain.copy() / "issue.md"), HasSubstr("fails in this way by itself"));

  const SharedRun rewritten({.repro = "f('/home/ada/x')\n"});
  EXPECT_EQ(read_file(rewritten.copy() / "repro.py"), "f('~/x')\n");
  EXPECT_FALSE(rewritten.is_verified());
  EXPECT_THAT(rewritten.text(), Not(HasSubstr("fails in this way by itself")));
  EXPECT_THAT(read_file(rewritten.copy() / "summary.md"), HasSubstr("not verified"));
}

TEST(Share, APrivateReproGoesOnlyWhenAskedFor) {
  const Material material{.message = "cannot parse Ada Lovelace", .repro = "parse('Ada Lovelace')\n"};
  const SharedRun usual(material);
  EXPECT_THAT(usual.text(), testing::AllOf(HasSubstr("repro.py was not shared"), Not(HasSubstr("Lovelace"))));
  EXPECT_FALSE(fs::exists(usual.copy() / "repro.log"));
  const SharedRun asked(material, true);
  EXPECT_EQ(read_file(asked.copy() / "repro.py"), material.repro);
  EXPECT_TRUE(asked.is_verified());
}

TEST(Share, APatchStaysBehindAndTheCopySaysSo) {
  const SharedRun run({});
  write_file(run.out() / "unblock.patch", "-secret_formula(x)\n");
  Json report = Json::parse(read_file(run.out() / "report.json"));
  report["failures"][0]["unblock"] = unblocked_json({.patch = "unblock.patch", .change = "a graph break"});
  write_file(run.out() / "report.json", json_text(report));
  const fs::path again = run.out() / "again";
  share(read_overview(run.out()), run.out(), again);
  EXPECT_FALSE(fs::exists(again / "unblock.patch"));
  const Unblocked shared = OutputFolder::read_report(again).findings.at(0).unblock.value();
  EXPECT_EQ(shared.patch, "");
  EXPECT_THAT(shared.no_patch, HasSubstr("was not shared"));
}

TEST(Share, DataStaysBehindWhateverItIsCalledAndJsonStaysWellFormed) {
  const SharedRun run({});
  write_file(run.out() / "failure-1/data/report.json", "{}");
  Json report = Json::parse(read_file(run.out() / "report.json"));
  report["failures"][0]["repro"]["symptom"] = {{"text", R"(password="a\"bcdefg)"}};
  write_file(run.out() / "report.json", json_text(report));
  const fs::path again = run.out() / "again";
  share(read_overview(run.out()), run.out(), again);
  EXPECT_FALSE(fs::exists(again / "failure-1"));
  EXPECT_EQ(Json::parse(read_file(again / "report.json"))["failures"][0]["repro"]["symptom"]["text"],
            "password=\"REDACTED");
}

}  // namespace
}  // namespace torchtriage
