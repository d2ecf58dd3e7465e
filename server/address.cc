#include "server/address.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdint>

#include "engine/status.h"

namespace opserve {
namespace {

constexpr std::string_view kUnixPrefix = "unix:";
constexpr size_t kMaxPathBytes = sizeof(sockaddr_un::sun_path) - 1;

bool IsBracketed(std::string_view host) { return host.starts_with('[') && host.ends_with(']'); }

}  // namespace

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  Address address;
  if (text.starts_with(kUnixPrefix)) {
    address.path_ = text.substr(kUnixPrefix.size());
    if (address.path_.empty() || address.path_.size() > kMaxPathBytes) {
      return Invalid("the path in {} must have 1 to {} bytes", Quote(text), kMaxPathBytes);
    }
    return address;
  }

  const size_t colon = text.rfind(':');
  const std::string_view host = text.substr(0, colon);
  const std::string_view digits = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), port);
  if (error != std::errc() || end != digits.end() || host.empty() ||
      host.find_first_of(IsBracketed(host) ? ",/ " : ",/ :") != std::string_view::npos) {
    return Invalid("{} is not HOST:PORT, [IPV6]:PORT or unix:PATH", Quote(text));
  }
  address.host_ = host == "localhost" ? "127.0.0.1" : host;
  address.port_ = port;
  return address;
}

bool Address::IsLocal() const {
  if (is_unix()) return true;
  if (IsBracketed(host_)) {
    in6_addr ip{};
    return inet_pton(AF_INET6, host_.substr(1, host_.size() - 2).c_str(), &ip) == 1 &&
           IN6_IS_ADDR_LOOPBACK(&ip);
  }
  in_addr ip{};
  return inet_pton(AF_INET, host_.c_str(), &ip) == 1 &&
         ntohl(ip.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool IsLocalPeer(std::string_view peer) {
  // gRPC writes an IPv4 caller of an IPv6 socket as IPv4, and percent-encodes brackets.
  return peer.starts_with(kUnixPrefix) || peer.starts_with("ipv4:127.") ||
         peer.starts_with("ipv6:%5B::1%5D:");
}

bool Address::IsLiveSocket() const {
  if (!is_unix()) return false;
  sockaddr_un name{.sun_family = AF_UNIX};
  path_.copy(name.sun_path, kMaxPathBytes);
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const bool live = connect(probe, reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0 ||
                    errno == EAGAIN;  // Its backlog is full.
  close(probe);
  return live;
}

absl::Status Address::CannotListen(std::string_view flag) const {
  return Error(
      absl::StatusCode::kUnavailable,
      "{}: cannot listen on {}; it is in use, or not an address that this process may take", flag,
      ToString());
}

std::string Address::WithPort(int port) const {
  return is_unix() ? fmt::format("{}{}", kUnixPrefix, path_) : fmt::format("{}:{}", host_, port);
}

}  // namespace opserve
