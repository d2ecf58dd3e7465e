#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include <memory>
#include <span>
#include <vector>

#include "server/plan.h"
#include "server/shared_memory.h"

namespace opserve {

// The tensors that one request has in shared memory. It holds their regions.
class SharedTensors {
 public:
  // Finds the plan's ranges, and checks their bounds and overlaps. `plan` must outlive the result.
  static absl::StatusOr<SharedTensors> Locate(const Plan& plan, const SharedMemory& memory);

  // The chain's input `index`, which is one of them. A misaligned one is copied.
  absl::StatusOr<Tensor> Input(size_t index) const;

  // Has the job write straight to shared memory, where that is safe. Call it after the inputs.
  absl::Status Supply(Job& job) const;

  // Copies out the results that were written elsewhere, and checks that no region has shrunk.
  absl::Status Deliver(std::span<const Tensor> results) const;

 private:
  struct Located {
    const TensorInfo* info;
    bool output;
    size_t index;  // Among the chain's inputs or outputs.
    std::shared_ptr<SharedRegion> region;
    uint64_t start;  // In the region's object.
    std::span<std::byte> bytes;

    bool aligned() const { return start % SizeOf(info->type) == 0; }
    absl::StatusOr<Tensor> Borrow() const;
  };

  absl::Status Add(const TensorInfo& info, bool output, size_t index, const SharedRange& range,
                   const SharedMemory& memory);
  absl::Status CheckOverlaps(const Chain& chain);
  absl::Status CheckIntact() const;

  absl::InlinedVector<Located, 2> tensors_;  // The inputs first.
  bool in_place_ = false;
};

}  // namespace opserve
