#include <gmock/gmock.h>

#include "batch/programs.hpp"
#include "batch/slurm.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using testing::ElementsAre;

std::vector<std::string> commands_in(const std::string& manifest) {
  std::vector<std::string> commands;
  for (const BatchJob& job : parse_manifest(manifest)) commands.push_back(job.command.back());
  return commands;
}

std::string utf16(const std::string& ascii, bool little) {
  std::string bytes = little ? "\xff\xfe" : "\xfe\xff";
  for (const char c : ascii) bytes += little ? std::string{c, '\0'} : std::string{'\0', c};
  return bytes;
}

TEST(Manifest, ReadsTheSameHoweverItIsSaved) {
  for (const std::string body :
       {"$PY a.py\nb --x\n", "[\"$PY a.py\",\n {\"name\": \"$(n)\", \"command\": \"b --x\"}]\n",
        "[ \"$PY a.py\", \"b --x\" ]\n", "{ \"jobs\": [\"$PY a.py\",\n # why\n \"b --x\"] }\n"}) {
    for (const std::string& framed : {body, "# nightly\n\n" + body, "# Jobs\n```text\n" + body + "```\n"}) {
      for (const char* end : {"\n", "\r\n", "\r"}) {
        const std::string text = replace_all(framed, "\n", end);
        for (const std::string& saved : {text, "\xef\xbb\xbf" + text, utf16(text, true), utf16(text, false)})
          EXPECT_THAT(commands_in(saved), ElementsAre("$PY a.py", "b --x")) << text;
      }
    }
  }
  EXPECT_THAT(commands_in("// nightly\n/* all */ [\"a\"]"), ElementsAre("a"));
}

TEST(Manifest, ALineGoesOnAsInAShell) {
  EXPECT_THAT(commands_in("a \\\n  --x \\ \r\n--y\ncd m && # then\n b\nc \\\\\nd # in C:\\\ne 'f\\' \"#\"\n"),
              ElementsAre("a   --x --y", "cd m &&   b", "c \\\\", "d # in C:\\", "e 'f\\' \"#\""));
}

TEST(Manifest, WhatIsNeitherJsonNorJobsIsRefused) {
  for (const char* text :
       {"Nightly jobs\n[{\"name\": \"$(n)\", \"command\": \"a\"}]", "[ \"a\", {\"name\": \"$(n)\"}, ] && b",
        "jobs:\n  - name: $(n)\n", "- a\n- b", "{ name: \"$(n)\"; }", "a\n```\nb\n```", "a \\", "a \\\n# b \\\n c",
        "# a \\\n  --x", "python -c \"\nprint(1)\n\"", "for m in a b; do\n c $m\ndone", "python <<END\nx\nEND",
        "caf\xe9"})
    EXPECT_ANY_THROW(parse_manifest(text)) << text;
}

TEST(Programs, TheirStampFollowsWhatJobsReadAndNotWhatTheyWrite) {
  const TemporaryFolder folder;
  const Plan plan{.jobs = parse_manifest("python train.py --config=run.json"), .common = {.folder = folder.path()}};
  const auto changes = [&](const char* file, const char* text) {
    const std::string before = stamp_of_programs(plan);
    write_file(folder.path() / file, text);
    return stamp_of_programs(plan) != before;
  };
  for (const char* file : {"train.py", "lib/layers.py", "conf/model.yaml", "run.json"}) {
    EXPECT_TRUE(changes(file, "1")) << file;
    EXPECT_TRUE(changes(file, "22")) << file;
  }
  for (const char* file : {"epoch1.pt", "logs/metrics.json", "out/.written", "out/jobs/001/repro.py"})
    EXPECT_FALSE(changes(file, "1")) << file;
}

TEST(Programs, TheirStampFollowsCodeOutsideTheBatchsFolder) {
  const TemporaryFolder root;
  const fs::path& top = root.path();
  for (const char* file :
       {"batch/jobs.txt", "models/bert.py", "linked/ops.py", "library/src/net.py", "venv/bin/python"})
    write_file(top / file, "");
  fs::permissions(top / "venv/bin/python", fs::perms::owner_all);
  fs::create_directory_symlink(top / "linked", top / "batch/ops");
  write_file(top / "venv/lib/python3/site-packages/net.dist-info/direct_url.json",
             R"({"dir_info": {"editable": true}, "url": "file://)" + (top / "library").string() + "\"}");
  const Plan plan{.jobs = parse_manifest("cd ../models && ../venv/bin/python bert.py"),
                  .common = {.folder = top / "batch"}};
  for (const char* file : {"models/bert.py", "linked/ops.py", "library/src/net.py"}) {
    const std::string before = stamp_of_programs(plan);
    write_file(top / file, "changed");
    EXPECT_NE(stamp_of_programs(plan), before) << file;
  }
}

TEST(Slurm, TheUsersThrottleHoldsAndNothingBlocks) {
  for (const std::vector<std::string>& given : std::vector<std::vector<std::string>>{
           {"--array=0-9%2", "--gpus=1", "--wait"}, {"-W", "-a", "1-3%2", "--gpus=1"}}) {
    EXPECT_THAT(sbatch_options(given, {"1", "3"}),
                ElementsAre("--job-name=torchtriage", "--open-mode=append", "--gpus=1", "--parsable", "--array=1,3%2"));
  }
}

}  // namespace
}  // namespace torchtriage
