#include <utime.h>

#include "isolated.hpp"
#include "sandbox/confinement.hpp"
#include "sandbox/machine.hpp"

namespace torchtriage {
namespace {

using testing::HasSubstr;

TEST_F(Isolated, HiddenPathsAreAbsentAndCanBeMadeAnew) {
  const TemporaryFolder disk("/var/tmp");
  const TemporaryFolder memory("/dev/shm");
  for (const fs::path& folder : {project, disk.path(), memory.path()}) {
    write_file(folder / "run/last.pt", "old");
    write_file(folder / "run/steps/1", "old");
    write_file(folder / "run/kept", "old");
    fs::create_symlink("kept", folder / "run/best");
    Command rerun = command("cd '" + folder.string() + "/run' && ls && ! test -e last.pt && mkdir steps && ls steps" +
                            " && printf new >> last.pt && cat last.pt kept");
    rerun.isolation->hidden = {folder / "run/last.pt", folder / "run/steps/", folder / "run/steps/1",
                               folder / "run/best", folder / "absent/file"};
    if (protection.hides) {
      const Result result = run(rerun);
      EXPECT_EQ(result.out, "kept\nnewold") << folder << result.err;
    } else {
      EXPECT_THROW(run(rerun), std::runtime_error);
    }
    EXPECT_EQ(read_file(folder / "run/last.pt") + read_file(folder / "run/steps/1"), "oldold");
    EXPECT_TRUE(fs::is_symlink(folder / "run/best"));
  }
}

TEST_F(Isolated, AHiddenFolderMayAlsoBeDisposable) {
  if (!protection.hides) GTEST_SKIP() << protection.missing;
  Command rerun = command("ls");
  rerun.isolation->disposable.push_back(project / "logs");
  rerun.isolation->hidden = {"logs"};
  EXPECT_EQ(run(rerun).out, "checkpoint\nout\n");
}

TEST_F(Isolated, ReadsOfFilesFromTheWatchedTimeAreListed) {
  if (!sandbox::available_mechanisms().gate) GTEST_SKIP() << protection.missing;
  // Long ago, so that none of the machine's own files is of that time.
  constexpr time_t kThen = 123'456'789;
  for (const char* name : {"read", "older", "replaced", "unread"}) {
    write_file(project / name, name);
    const time_t time = name[0] == 'o' ? kThen - 100 : kThen;
    const utimbuf times{time, time};
    ASSERT_EQ(utime((project / name).c_str(), &times), 0);
  }
  Command rerun = command("cat read older && printf new > replaced && cat replaced");
  rerun.isolation->reads = {kThen - 10, kThen + 10, shared / "reads"};
  EXPECT_EQ(run(rerun).out, "readoldernew");
  EXPECT_EQ(read_file(shared / "reads"), fs::canonical(project / "read").string() + '\0');
}

TEST_F(Isolated, WhatIsSharedCannotBeHidden) {
  write_file(shared / "result", "old");
  for (const fs::path& path : {shared / "result", shared, root.path()}) {
    Command rerun = command(":");
    rerun.isolation->hidden = {path};
    EXPECT_THAT([&] { run(rerun); }, testing::ThrowsMessage<std::runtime_error>(HasSubstr("cannot hide")));
  }
  EXPECT_EQ(read_file(shared / "result"), "old");
}

TEST_F(Isolated, WritesElsewhereSucceedAndAreThrownAway) {
  if (!protection.disposable_writes) GTEST_SKIP() << protection.missing;
  const TemporaryFolder other("/var/tmp");
  write_file(other.path() / "log", "old");
  const Result result = run(command("cd " + other.path().string() + " && printf + | tee -a log added && cat log"));
  EXPECT_EQ(result.out, "+old+") << result.err;
  EXPECT_EQ(read_file(other.path() / "log"), "old");
  EXPECT_FALSE(fs::exists(other.path() / "added"));
}

TEST_F(Isolated, AJobKeepsItsLogsAndCheckpointsAsUsual) {
  if (!protection.disposable_writes && !sandbox::available_mechanisms().gate) GTEST_SKIP() << protection.missing;
  const Result result = run(command(R"(set -e
    printf + >> logs/first; cat logs/first
    perl -e 'mkdir $_ or die for qw(runs runs/2); mkdir "runs" and die; open F, ">absent/file" and die'
    printf new > runs/2/partial; mv runs/2/partial runs/2/last; test -d runs/2; test ! -e runs/2/partial
    ls runs/2; stat -c %s runs/2/last; cp runs/2/last best; chmod 600 best; touch best; cat best
    mv checkpoint previous; (set -C; printf + > best) 2>/dev/null || cat previous
    file=$(mktemp); printf moved > $file; mv $file checkpoint; cat checkpoint
    ln -s runs/2 latest; rm -r runs; test ! -e runs; rm -r logs; mkdir logs; printf again > logs/first; cat logs/first)"));
  EXPECT_EQ(result.out, "old+last\n3\nnewoldmovedagain") << result.err;
  EXPECT_EQ(read_file(project / "checkpoint") + read_file(project / "logs/first"), "oldold");
  EXPECT_EQ(std::distance(fs::directory_iterator(project), {}), 3);
}

TEST_F(Isolated, ALinkThatItMovesLeadsNoWriteOut) {
  if (!protection.files) GTEST_SKIP() << protection.missing;
  run(command(R"(own=$(mktemp -d) || exit; ln -s "$PWD/checkpoint" $own/file; ln -s "$PWD/logs" $own/folder
    ln -s "$PWD/added" $own/nothing; mv $own/file $own/folder $own/nothing .
    for name in file nothing folder/first folder/added; do echo new > $name; done; mkdir folder/made; rm folder/first)"));
  EXPECT_EQ(read_file(project / "checkpoint") + read_file(project / "logs/first"), "oldold");
  EXPECT_EQ(std::distance(fs::recursive_directory_iterator(project), {}), 4);
}

TEST_F(Isolated, ThrownAwayWritesAreNotBoundByTheMemoryLimit) {
  if (!protection.disposable_writes || !sandbox::is_on_local_disk(sandbox::roomy_temporary_folder())) GTEST_SKIP();
  Command writer = command("head -c 24000000 /dev/zero > checkpoint && wc -c < checkpoint");
  writer.limits.memory = 20'000'000;
  const Result result = run(writer);
  EXPECT_EQ(result.out, "24000000\n") << result.err;
}

}  // namespace
}  // namespace torchtriage
