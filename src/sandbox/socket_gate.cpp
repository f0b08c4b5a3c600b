#include "sandbox/socket_gate.hpp"

#include <algorithm>
#include <cstring>

#include <fcntl.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include "sandbox/file_gate.hpp"
#include "sandbox/machine.hpp"
#include "sandbox/socket_table.hpp"
#include "support/files.hpp"

namespace torchtriage::sandbox {
namespace {

template <typename Value>
Value decode(const std::string& bytes) {
  Value value{};
  std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

std::string read_address(const Call& call, std::uint64_t address, std::uint64_t size) {
  if (address == 0) return {};
  return call.bytes_at(address, std::min<size_t>(static_cast<socklen_t>(size), sizeof(sockaddr_storage)));
}

bool is_internet(int family) { return family == AF_INET || family == AF_INET6; }

/// These talk to the kernel, or undo a connection.
bool has_no_peer(int family) { return family == AF_UNSPEC || family == AF_NETLINK || family == AF_ALG; }

std::string path_in(const std::string& name) { return name.substr(0, name.find('\0')); }

/// An IPv4 address is given in its IPv6 form.
in6_addr host_in(const std::string& address) {
  if (decode<sa_family_t>(address) == AF_INET6) return decode<sockaddr_in6>(address).sin6_addr;
  in6_addr mapped{};
  mapped.s6_addr32[2] = htonl(0xffff);
  mapped.s6_addr32[3] = decode<sockaddr_in>(address).sin_addr.s_addr;
  return mapped;
}

/// Loopback is not enough: gloo listens on the address that the host's name stands for.
bool is_this_machine(const in6_addr& host) {
  if (IN6_IS_ADDR_UNSPECIFIED(&host) || IN6_IS_ADDR_LOOPBACK(&host)) return true;
  if (IN6_IS_ADDR_V4MAPPED(&host) && (host.s6_addr32[3] == 0 || host.s6_addr[12] == IN_LOOPBACKNET)) return true;
  ifaddrs* list = nullptr;
  checked(getifaddrs(&list), "list this machine's addresses");
  bool found = false;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || !is_internet(entry->ifa_addr->sa_family)) continue;
    const size_t size = entry->ifa_addr->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    const in6_addr own = host_in({reinterpret_cast<const char*>(entry->ifa_addr), size});
    found |= IN6_ARE_ADDR_EQUAL(&own, &host);
  }
  freeifaddrs(list);
  return found;
}

/// Such as "TCP" or "UDPv6".
std::string protocol_of(const Call& call) {
  std::array<char, 32> name{};
  getxattr(call.descriptor_path(call.integer(0)).c_str(), "system.sockprotoname", name.data(), name.size() - 1);
  return name.data();
}

/// The socket that the call asks for, but deaf to other machines: a rerun of a server must take none of its requests.
Answer make_local_socket(const Call& call) {
  const int type = call.integer(1);
  Descriptor made(checked(socket(call.integer(0), type, call.integer(2)), "make a socket"));
  checked(setsockopt(made.get(), SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof "lo"), "keep a socket on loopback");
  return {.substitute = std::move(made), .close_on_exec = (type & SOCK_CLOEXEC) != 0};
}

}  // namespace

std::vector<Trap> SocketGate::traps() const {
  std::vector<Trap> traps{{SYS_connect}, {SYS_sendto, 4}, {SYS_sendmsg}, {SYS_sendmmsg}};
  if (!rules_.contained) traps.push_back({SYS_bind});
  if (guards_network()) traps.push_back({SYS_socket, 0, AF_INET & AF_INET6});
  return traps;
}

Answer SocketGate::answer(const Call& call) {
  switch (call.number) {
    case SYS_socket:
      return is_internet(call.integer(0)) ? make_local_socket(call) : Answer{};
    case SYS_bind:
      return {check_bind(call)};
    case SYS_connect:
      return {check_destination(call, call.arguments[1], call.arguments[2])};
    case SYS_sendto:
      return {check_destination(call, call.arguments[4], call.arguments[5])};
    case SYS_sendmsg:
      return {check_messages(call, 1)};
    case SYS_sendmmsg:
      return {check_messages(call, std::min<size_t>(static_cast<unsigned>(call.integer(2)), UIO_MAXIOV))};
    default:
      return {};
  }
}

int SocketGate::check_bind(const Call& call) {
  const std::string address = read_address(call, call.arguments[1], call.arguments[2]);
  const int family = decode<sa_family_t>(address);
  if (family != AF_UNIX) return is_internet(family) || has_no_peer(family) || !guards_network() ? 0 : EACCES;
  const std::string path = path_in(address.substr(sizeof(sa_family_t)));
  if (path.empty()) return 0;
  const Entry entry = call.find(AT_FDCWD, path, false);
  return entry.type != 0 || admit_change(rules_, entry) ? 0 : EACCES;
}

int SocketGate::check_messages(const Call& call, size_t count) {
  for (size_t index = 0; index < count; ++index) {
    const auto message = decode<msghdr>(call.bytes_at(call.arguments[1] + index * sizeof(mmsghdr), sizeof(msghdr)));
    const int error = check_destination(call, reinterpret_cast<std::uintptr_t>(message.msg_name), message.msg_namelen);
    if (error != 0) return error;
  }
  return 0;
}

int SocketGate::check_destination(const Call& call, std::uint64_t address, std::uint64_t size) {
  const std::string bytes = read_address(call, address, size);
  const int family = decode<sa_family_t>(bytes);
  if (family == AF_UNIX) return check_unix(call, bytes.substr(sizeof(sa_family_t)));
  if (has_no_peer(family) || !guards_network()) return 0;
  // The errors are those that a network namespace would give.
  if (!is_internet(family) || !is_this_machine(host_in(bytes))) return ENETUNREACH;
  const std::string protocol = protocol_of(call);
  // The port has the same place in both families.
  const std::uint16_t port = ntohs(decode<sockaddr_in>(bytes).sin_port);
  if (protocol.starts_with("UDP")) return owns(udp_sockets_on(port)) ? 0 : ECONNREFUSED;
  return protocol.find("TCP") != std::string::npos && owns(tcp_listeners_on(port)) ? 0 : ECONNREFUSED;
}

int SocketGate::check_unix(const Call& call, const std::string& name) {
  if (name.empty()) return 0;
  if (name.front() == '\0') return rules_.own_network || owns(abstract_sockets_named(name)) ? 0 : ECONNREFUSED;
  const Entry entry = call.find(AT_FDCWD, path_in(name), true);
  // No socket can be reached through an overlay, except one that was made in it.
  if (entry.type != S_IFSOCK || rules_.may_write(entry.path)) return 0;
  return std::ranges::count(lookup_and_driver_sockets(), entry.path) > 0 ? 0 : ECONNREFUSED;
}

bool SocketGate::owns(const std::vector<std::string>& inodes) {
  const auto is_known = [&](const std::string& inode) { return own_inodes_.contains(inode); };
  if (!std::ranges::all_of(inodes, is_known)) own_inodes_ = sockets_of_descendants();
  return !inodes.empty() && std::ranges::all_of(inodes, is_known);
}

}  // namespace torchtriage::sandbox
