#include "client/address.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <arpa/inet.h>
#include <fmt/core.h>
#include <netdb.h>
#include <sys/un.h>

#include <array>
#include <cstdint>
#include <memory>
#include <utility>

namespace opserve::internal {

absl::StatusOr<std::vector<Address>> Address::ParseList(std::string_view text) {
  std::vector<Address> addresses;
  for (const auto piece : absl::StrSplit(std::string(text), ',')) {
    absl::StatusOr<Address> address = Parse(std::string(absl::StripAsciiWhitespace(piece)));
    if (!address.ok()) return address.status();
    addresses.push_back(*std::move(address));
  }
  return addresses;
}

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  const auto refuse = [text](std::string_view expected = "HOST:PORT or unix:PATH") {
    return absl::InvalidArgumentError(
        fmt::format("the address is \"{}\"; expected {}", text, expected));
  };
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || colon == 0 || colon + 1 == text.size()) return refuse();

  Address address;
  address.text_ = text;
  if (constexpr std::string_view kUnix = "unix:"; text.starts_with(kUnix)) {
    if (text.size() - kUnix.size() >= sizeof(sockaddr_un::sun_path)) {
      return refuse(fmt::format("a path of under {} bytes", sizeof(sockaddr_un::sun_path)));
    }
    address.target_ = text;
    address.local_ = true;
    return address;
  }
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (host.find_first_of(bracketed ? "/ " : "/ :") != std::string_view::npos ||
      !absl::SimpleAtoi(std::string(text.substr(colon + 1)), &address.port_) ||
      address.port_ <= 0 || address.port_ > UINT16_MAX) {
    return refuse();
  }
  address.host_ = host;
  return address.At(host == "localhost" ? "127.0.0.1" : address.host_);
}

Address Address::At(const std::string& ip) const {
  Address address = *this;
  if (in_addr v4{}; inet_pton(AF_INET, ip.c_str(), &v4) == 1) {
    address.target_ = fmt::format("ipv4:{}:{}", ip, port_);
    address.local_ = ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  } else if (in6_addr v6{}; inet_pton(AF_INET6, ip.c_str(), &v6) == 1) {
    address.target_ = fmt::format("ipv6:[{}]:{}", ip, port_);
    address.local_ = IN6_IS_ADDR_LOOPBACK(&v6);
  }
  return address;
}

absl::StatusOr<std::vector<std::string>> LookUp(const std::string& host) {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &first); error != 0) {
    return absl::UnavailableError(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> list(first, freeaddrinfo);
  std::vector<std::string> ips;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> ip{};
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, ip.data(), ip.size(), nullptr, 0,
                    NI_NUMERICHOST) == 0) {
      ips.emplace_back(ip.data());
    }
  }
  return ips;
}

}  // namespace opserve::internal
