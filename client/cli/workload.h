// The requests of a load test.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "opserve/client.h"

namespace opserve::cli {

// Floats are normally distributed, and integers uniformly. `shape` is as in "1,1000".
absl::StatusOr<TensorView> RandomTensor(DataType type, const std::string& shape);

// A request, and the answer that it got.
struct Sample {
  Request request;
  Response response;
};

// Requests to send in turn, from any number of slots that each have one in flight.
class Workload {
 public:
  explicit Workload(std::span<const Sample> samples);

  // The inputs are in shared memory, and so is room for the outputs of each of `slots` slots.
  static absl::StatusOr<Workload> InSharedMemory(const Client& client,
                                                 std::span<const Sample> samples, size_t slots);

  const Request& Get(size_t slot, size_t turn) const {
    const std::vector<Request>& requests = slots_[slot % slots_.size()];
    return requests[turn % requests.size()];
  }

 private:
  std::optional<SharedMemory> memory_;
  std::vector<std::vector<Request>> slots_;  // One stands for all, if they are alike.
};

// The bytes of the inputs and outputs of the largest of them.
size_t MostBytes(std::span<const Sample> samples);

}  // namespace opserve::cli
