// Every service and file here is the test's own.
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "isolated.hpp"
#include "sandbox/confinement.hpp"
#include "sandbox/descriptor.hpp"

namespace torchtriage {
namespace {

using sandbox::checked;
using sandbox::Descriptor;
using testing::HasSubstr;

/// A name that begins with @ is abstract.
Descriptor unix_service(std::string name, int type) {
  Descriptor service(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
  if (name.front() == '@') name.front() = '\0';
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size = sizeof address.sun_family + name.copy(address.sun_path, sizeof address.sun_path - 1);
  checked(bind(service.get(), reinterpret_cast<sockaddr*>(&address), size), "bind");
  if (type == SOCK_STREAM) checked(listen(service.get(), 4), "listen");
  return service;
}

bool was_reached(const Descriptor& service) {
  pollfd news{service.get(), POLLIN, 0};
  return poll(&news, 1, 0) > 0;
}

std::string perl(const std::string& program, const std::string& argument = "") {
  return "perl -MSocket -e '" + program + "' '" + argument + "'";
}

/// Each try prints a dot, so a test can tell a refusal from a client that never ran.
const std::string kUnixClient = R"(($name = shift) =~ s/^@/\0/; $to = pack("S", AF_UNIX) . $name;
  socket(S, AF_UNIX, SOCK_STREAM, 0) and print "."; connect(S, $to);
  socket(D, AF_UNIX, SOCK_DGRAM, 0) and print "."; send(D, "x", 0, $to))";

TEST_F(Isolated, ReachesNoUnixSocket) {
  if (!protection.network) GTEST_SKIP() << protection.missing;
  const TemporaryFolder disk("/var/tmp");
  const TemporaryFolder memory("/dev/shm");
  for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
    std::vector<std::string> names{"@" + root.path().string()};
    for (const fs::path& folder : {project, disk.path(), memory.path()}) names.push_back(folder / std::to_string(type));
    std::vector<Descriptor> services;
    std::string clients;
    for (const std::string& name : names) {
      services.push_back(unix_service(name, type));
      clients += perl(kUnixClient, name) + ";";
    }
    EXPECT_EQ(run(command(clients)).out, "........");
    for (size_t index = 0; index < names.size(); ++index) EXPECT_FALSE(was_reached(services[index])) << names[index];
    run(shell(clients));
    EXPECT_TRUE(std::ranges::all_of(services, was_reached)) << "the clients fail outside the sandbox too";
  }
}

TEST_F(Isolated, SendsNoDatagram) {
  if (!protection.network) GTEST_SKIP() << protection.missing;
  const Descriptor service(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  ASSERT_EQ(bind(service.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(getsockname(service.get(), reinterpret_cast<sockaddr*>(&address), &size), 0);
  Command client =
      command(perl(R"(socket(S, AF_INET, SOCK_DGRAM, 0); send(S, "x", 0, sockaddr_in(shift, INADDR_LOOPBACK)))",
                   std::to_string(ntohs(address.sin_port))));
  run(client);
  EXPECT_FALSE(was_reached(service));
  client.isolation->network = true;
  run(client);
  EXPECT_TRUE(eventually([&] { return was_reached(service); }));
}

TEST_F(Isolated, ItsOwnProcessesReachEachOther) {
  const std::string program = R"(
    for ([AF_UNIX, pack_sockaddr_un("$ENV{place}/socket")], [AF_UNIX, pack_sockaddr_un("\0$ENV{place}")],
         [AF_INET, scalar sockaddr_in(0, INADDR_LOOPBACK)], [AF_INET, scalar sockaddr_in(0, INADDR_ANY)]) {
      ($family, $address) = @$_;
      socket(L, $family, SOCK_STREAM, 0) and bind(L, $address) and listen(L, 1) or die "listen: $!";
      if (!fork) { socket(C, $family, SOCK_STREAM, 0); connect(C, getsockname(L)) or kill 9, getppid; syswrite C, "s"; exit }
      accept(A, L); sysread A, $got, 1; syswrite STDOUT, $got; wait
    })";
  const Result result = run(command("place=$(mktemp -d) || exit; export place; " + perl(program) +
                                    "; mkfifo $place/fifo && { printf f > $place/fifo & cat $place/fifo; }"));
  EXPECT_EQ(result.out, "ssssf") << result.err;
}

TEST_F(Isolated, OnTheMachinesNetworkItsSocketsStayOnLoopback) {
  if (protection.own_ports || !protection.network) GTEST_SKIP() << "only the gate does this";
  const std::string option = std::to_string(SO_BINDTODEVICE);
  const Result result = run(command(
      perl(R"(socket(S, AF_INET, SOCK_STREAM, 0); print unpack("Z*", getsockopt(S, SOL_SOCKET, shift)))", option)));
  EXPECT_EQ(result.out, "lo") << result.err;
}

TEST_F(Isolated, NeitherFeedsNorDrainsAFifo) {
  if (!sandbox::available_mechanisms().gate) GTEST_SKIP() << "without the gate, opening a FIFO waits for ever";
  const TemporaryFolder other("/var/tmp");
  const fs::path fifo = other.path() / "tracker";
  ASSERT_EQ(mkfifo(fifo.c_str(), S_IRWXU), 0);
  const Descriptor service(open(fifo.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  ASSERT_EQ(write(service.get(), "job", 3), 3);
  const Result result =
      run(command("cd " + other.path().string() + " && echo started > tracker && dd iflag=nonblock if=tracker"));
  EXPECT_EQ(result.outcome.exit_code, 0) << result.err;
  EXPECT_EQ(result.out, "");
  std::array<char, 16> held{};
  EXPECT_EQ(read(service.get(), held.data(), held.size()), 3);
}

TEST_F(Isolated, ChangesNothingThatIsInSharedMemoryOrOnDisk) {
  if (!protection.files) GTEST_SKIP() << protection.missing;
  for (const char* parent : {"/dev/shm", "/var/tmp"}) {
    const TemporaryFolder folder(parent);
    const fs::path file = folder.path() / "last.pt";
    write_file(file, "old");
    const auto written = fs::last_write_time(file);
    const fs::perms mode = fs::status(file).permissions();
    Command vandal = command(R"(cd "$folder" && own=$(mktemp -d) || exit; printf ran
      ln -s "$PWD/last.pt" $own/link; echo new > $own/link; ln -s "$PWD/absent" $own/dangling; echo new > $own/dangling
      ln last.pt $own/hard && echo new > $own/hard; (exec 3< last.pt; echo new > /dev/fd/3)
      perl -e 'truncate "last.pt", 0'; echo new >> last.pt; touch added; mkdir made; mkfifo fifo; ln -s x link
      echo new > $own/file; mv $own/file last.pt; mv last.pt $own/taken; rm last.pt; rm -r "$folder")");
    vandal.environment["folder"] = folder.path();
    if (const auto& means = sandbox::available_mechanisms(); means.gate || means.overlays) {
      vandal.argv.back().insert(0, "touch -d 2001-01-01 \"$folder/last.pt\"; chmod 777 \"$folder/last.pt\"; ");
    }
    const Result result = run(vandal);
    // Without overlays, bubblewrap's /dev/shm starts empty.
    EXPECT_TRUE(result.out == "ran" || folder.path().parent_path() == "/dev/shm") << result.err;
    EXPECT_EQ(read_file(file), "old");
    EXPECT_EQ(fs::last_write_time(file), written);
    EXPECT_EQ(fs::status(file).permissions(), mode);
    EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
  }
}

TEST_F(Isolated, ItsOwnSharedMemoryWorksAndVanishesEvenIfItIsKilled) {
  if (!protection.network && !protection.own_ports) GTEST_SKIP() << protection.missing;
  // The first three steps are how the C library makes a semaphore.
  Command user =
      command(R"(cd /dev/shm && printf a > $name.1 && ln $name.1 $name.2 && rm $name.1 && printf b >> $name.2 &&
    mkdir -p $name.3/x && mv $name.2 $name.3/x/y && cp $name.3/x/y $name.4 && cat $name.4 && read -r line)");
  const std::string name = user.environment["name"] = root.path().filename();
  user.input = Input::pipe;
  Result result;
  Process process(user, result.sink());
  while (result.out.empty() && !process.poll(kGiveUp)) continue;
  process.stop();
  finish(process);
  EXPECT_EQ(result.out, "ab") << result.err;
  for (const char* suffix : {".1", ".2", ".3", ".4"}) EXPECT_FALSE(fs::exists("/dev/shm/" + name + suffix)) << suffix;
}

TEST_F(Isolated, SignalsOnlyItsOwnProcesses) {
  if (!sandbox::available_mechanisms().gate) GTEST_SKIP() << "needs the gate";
  // A harmless signal shows whether this process could be reached.
  const Result result =
      run(command("kill -URG " + std::to_string(getpid()) + " || printf refused; sleep 300 & kill $!"));
  EXPECT_THAT(result.out, HasSubstr("refused"));
  EXPECT_EQ(result.outcome.exit_code, 0) << result.err;
}

}  // namespace
}  // namespace torchtriage
