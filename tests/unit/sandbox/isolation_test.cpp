#include <arpa/inet.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include "isolated.hpp"
#include "sandbox/confinement.hpp"
#include "sandbox/descriptor.hpp"

namespace torchtriage {
namespace {

using testing::HasSubstr;

TEST_F(Isolated, ProtectionExplainsExactlyWhatIsMissing) {
  const bool whole = protection.files && protection.disposable_writes && protection.network;
  EXPECT_EQ(protection.missing.empty(), whole);
  EXPECT_EQ(protection.fix.empty(), whole);
}

TEST_F(Isolated, ReadsAndRunsFilesUnderTmp) {
  write_file(root.path() / "tool", "#!/bin/sh\ncat checkpoint; id -u");
  fs::permissions(root.path() / "tool", fs::perms::owner_all);
  EXPECT_EQ(run(command("../tool")).out, "old" + std::to_string(geteuid()) + "\n");
}

TEST_F(Isolated, SharedFoldersAreReal) {
  EXPECT_EQ(run(command("mkdir out/a && printf new > out/a/file && mv out/a/file out/result")).outcome.exit_code, 0);
  EXPECT_EQ(read_file(shared / "result"), "new");
}

TEST_F(Isolated, AMissingSharedFolderIsAUsageError) {
  fs::remove(shared);
  EXPECT_THAT(refusal_of(command(":")), HasSubstr(shared.string()));
}

TEST_F(Isolated, TheProjectIsUnchanged) {
  if (!protection.files) GTEST_SKIP() << protection.missing;
  run(command("echo new > checkpoint; rm -r logs; touch added ../added"));
  EXPECT_EQ(read_file(project / "checkpoint"), "old");
  EXPECT_EQ(read_file(project / "logs/first"), "old");
  EXPECT_FALSE(fs::exists(project / "added"));
  EXPECT_FALSE(fs::exists(root.path() / "added"));
}

TEST_F(Isolated, OtherFoldersAreUnchanged) {
  if (!protection.files) GTEST_SKIP() << protection.missing;
  const TemporaryFolder other("/var/tmp");
  write_file(other.path() / "data", "old");
  const Result result = run(command("cd " + other.path().string() + " && cat data && echo new > data"));
  EXPECT_EQ(result.out, "old");
  EXPECT_EQ(result.outcome.exit_code == 0, protection.disposable_writes || sandbox::available_mechanisms().gate);
  EXPECT_EQ(read_file(other.path() / "data"), "old");
}

TEST_F(Isolated, DisposableFoldersSeemWritableAlsoWhenNested) {
  if (!protection.disposable_writes) GTEST_SKIP() << protection.missing;
  Command writer = command("printf +new >> checkpoint && rm logs/first && mkdir added && cat checkpoint && ls logs");
  writer.isolation->disposable = {project, project / "logs", "/", root.path(), project, "/absent"};
  const Result result = run(writer);
  EXPECT_EQ(result.outcome.exit_code, 0) << result.err;
  EXPECT_EQ(result.out, "old+new");
  EXPECT_EQ(run(command("cat checkpoint logs/first")).out, "oldold");
}

TEST_F(Isolated, AProjectMayContainAMountPoint) {
  if (!protection.disposable_writes || !find_program("bwrap", current_environment(), "/")) GTEST_SKIP();
  constexpr int kNoPrivilege = 77;
  const int status = wait_status(fork_program([&] {
    if (unshare(CLONE_NEWNS) != 0 || mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
        mount("tmpfs", (project / "logs").c_str(), "tmpfs", 0, nullptr) != 0) {
      return kNoPrivilege;
    }
    write_file(project / "logs/mounted", "old");
    const Result result = run(command("printf + | tee -a checkpoint logs/mounted added && cat logs/* checkpoint"));
    return result.out == "+old+old+" && read_file(project / "logs/mounted") == "old" ? 0 : 1;
  }));
  if (status == W_EXITCODE(kNoPrivilege, 0)) GTEST_SKIP() << "mounting needs root";
  EXPECT_EQ(status, 0);
  EXPECT_EQ(read_file(project / "checkpoint"), "old");
  EXPECT_FALSE(fs::exists(project / "added"));
}

TEST_F(Isolated, TemporaryFilesWorkAndVanish) {
  const Result result = run(command("file=$(mktemp) && echo text > $file && printf $file"));
  ASSERT_EQ(result.outcome.exit_code, 0) << result.err;
  EXPECT_TRUE(eventually([&] { return !fs::exists(result.out); }));
}

TEST_F(Isolated, DumpsNoCore) {
  EXPECT_EQ(run(command("cd out; kill -SEGV $$")).outcome.signal, SIGSEGV);
  EXPECT_TRUE(fs::is_empty(shared));
  EXPECT_EQ(run(command("ulimit -H -c")).out, "0\n");
}

TEST_F(Isolated, ReachesOurListenerOnlyIfAllowed) {
  if (!protection.network && !protection.own_ports) GTEST_SKIP() << protection.missing;
  const sandbox::Descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(listen(listener.get(), 4), 0);
  ASSERT_EQ(getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size), 0);

  Command client = command("bash -c ': > /dev/tcp/127.0.0.1/" + std::to_string(ntohs(address.sin_port)) + "'");
  // With its loopback interface down the error would be "Network is unreachable".
  EXPECT_THAT(run(client).err, HasSubstr("Connection refused"));
  client.isolation->network = true;
  EXPECT_EQ(run(client).outcome.exit_code, 0);
}

}  // namespace
}  // namespace torchtriage
