#include "server/tokens.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <mutex>

#include "engine/status.h"

namespace opserve {

Tokens::Digest Tokens::DigestOf(std::string_view token) {
  Digest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

absl::Status Tokens::Load() {
  std::ifstream file(path_);
  if (!file) return Invalid("--token-file: cannot read {}: {}", Quote(path_), std::strerror(errno));
  std::vector<Digest> digests;
  int number = 0;
  for (std::string line; ++number, std::getline(file, line);) {
    const std::string token(absl::StripAsciiWhitespace(absl::StripPrefix(line, "\xEF\xBB\xBF")));
    if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
      return Invalid("--token-file: line {} of {} is not one word of ASCII; is the file UTF-8?",
                     number, Quote(path_));
    }
    if (!token.empty()) digests.push_back(DigestOf(token));
  }
  if (digests.empty()) return Invalid("--token-file: {} holds no token", Quote(path_));
  const std::lock_guard lock(mutex_);
  digests_ = std::move(digests);
  return absl::OkStatus();
}

absl::Status Tokens::Check(std::string_view authorization) const {
  const std::string scheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase({authorization.data(), authorization.size()}, scheme)) {
    return absl::UnauthenticatedError(
        "this server needs a token, as the metadata 'authorization: Bearer TOKEN'");
  }
  const Digest given = DigestOf(authorization.substr(scheme.size()));
  bool known = false;
  const std::shared_lock lock(mutex_);
  for (const Digest& digest : digests_) {
    known |= CRYPTO_memcmp(digest.data(), given.data(), given.size()) == 0;
  }
  return known ? absl::OkStatus() : absl::UnauthenticatedError("the token is wrong");
}

}  // namespace opserve
