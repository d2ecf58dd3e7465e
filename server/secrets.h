#pragma once

#include <absl/status/status.h>

#include <optional>

#include "server/flags.h"
#include "server/tls.h"
#include "server/tokens.h"

namespace opserve {

// What decides who may come in.
struct Secrets {
  explicit Secrets(const Flags& flags) : tls(flags.tls) {
    if (!flags.token_path.empty()) tokens.emplace(flags.token_path);
  }

  // Reads the files. What is unusable stays as it was.
  absl::Status Load() {
    absl::Status status = tls.Load();
    if (tokens) status.Update(tokens->Load());
    return status;
  }

  Tls tls;
  std::optional<Tokens> tokens;
};

}  // namespace opserve
