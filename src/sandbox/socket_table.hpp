#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace torchtriage::sandbox {

// What /proc says about the sockets of this network namespace. A socket is given as its inode number.

std::vector<std::string> tcp_listeners_on(std::uint16_t port);
std::vector<std::string> udp_sockets_on(std::uint16_t port);

/// The sockets that can be reached under `name`, which begins with a zero byte.
std::vector<std::string> abstract_sockets_named(std::string name);

/// The sockets that this process's descendants have open.
std::set<std::string> sockets_of_descendants();

}  // namespace torchtriage::sandbox
