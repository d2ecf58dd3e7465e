#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace opserve {

// The bearer tokens of a file, one a line, so that an old and a new one can overlap. Only their
// digests are kept, and no error shows one. Thread-safe.
class Tokens {
 public:
  explicit Tokens(std::string path) : path_(std::move(path)) {}

  // Reads the file. After an error the earlier tokens stay.
  absl::Status Load();

  // `authorization` is the metadata of that name. The time taken tells nothing of the tokens.
  absl::Status Check(std::string_view authorization) const;

 private:
  using Digest = std::array<unsigned char, 32>;
  static Digest DigestOf(std::string_view token);

  const std::string path_;
  mutable std::shared_mutex mutex_;
  std::vector<Digest> digests_;
};

}  // namespace opserve
