// What a ModelInferRequest asks for, apart from its id and its raw elements.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "engine/job.h"
#include "engine/model.h"
#include "proto/inference.pb.h"

namespace opserve {

// Where a request says that a tensor is in shared memory.
struct SharedRange {
  std::string region;
  uint64_t offset = 0;
  uint64_t size = 0;
};

struct Plan {
  // The number of a raw entry, a place in shared memory, or typed contents.
  using Source = std::variant<size_t, SharedRange, Tensor>;

  struct Output {
    size_t index;  // Among the chain's.
    std::optional<SharedRange> shared;
  };

  // Checks all of `request`, whose raw entries were taken out and have `raw_sizes`.
  static absl::StatusOr<Plan> Make(Model model, const inference::ModelInferRequest& request,
                                   std::span<const size_t> raw_sizes);

  Chain chain;
  std::vector<Source> inputs;   // One for each of the chain's.
  std::vector<Output> outputs;  // Those that the response has, in its order.
  bool uses_shared_memory = false;

  std::optional<BackendKind> backend;
  int priority = Job::kUsualPriority;
  std::optional<Clock::duration> timeout;
};

}  // namespace opserve
