#include "engine/tensor.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "engine/block_pool.h"
#include "engine/status.h"

namespace opserve {

std::string ToString(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

absl::Status TensorInfo::CheckShape() const {
  if (shape.size() > kMaxRank) {
    return Invalid("tensor {} has rank {}; the most is {}", Quote(name), shape.size(), kMaxRank);
  }
  if (std::ranges::any_of(shape, [](int64_t dimension) { return dimension < 0; })) {
    return Invalid("tensor {} has shape {}; a dimension cannot be negative", Quote(name),
                   ToString(shape));
  }
  // Zeros count as ones, so that no product of some of the dimensions can overflow either.
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  int64_t product = 1;
  for (const int64_t dimension : shape) {
    if (dimension > kMaxElements / product) {
      return Error(absl::StatusCode::kResourceExhausted,
                   "tensor {} has shape {}, which is too large to exist", Quote(name),
                   ToString(shape));
    }
    product *= std::max<int64_t>(dimension, 1);
  }
  return absl::OkStatus();
}

absl::Status TensorInfo::CheckSize(size_t given) const {
  RETURN_IF_ERROR(CheckShape());
  if (given == bytes()) return absl::OkStatus();
  return Invalid("tensor {} has {} bytes, but {} of shape {} takes {}", Quote(name), given,
                 NameOf(type), ToString(shape), bytes());
}

int64_t TensorInfo::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Tensor::Tensor(TensorInfo info, std::span<std::byte> bytes, std::shared_ptr<void> owner,
               HostBlock* block)
    : info_(std::move(info)), bytes_(bytes), owner_(std::move(owner)), block_(block) {}

absl::StatusOr<Tensor> Tensor::Allocate(TensorInfo info) {
  const size_t size = info.bytes();
  if (size < BlockPool::kSmallestBlock) {
    // Starting on a cache line keeps SIMD stores from straddling two.
    constexpr size_t kAlignment = 64;
    size_t room = size + kAlignment;
    auto owner = std::make_shared_for_overwrite<std::byte[]>(room);
    void* start = owner.get();
    std::align(kAlignment, size, start, room);
    return Tensor(std::move(info), {static_cast<std::byte*>(start), size}, std::move(owner),
                  nullptr);
  }
  const std::shared_ptr<HostBlock> block = BlockPool::Shared().Take(size);
  if (!block) {
    return Error(absl::StatusCode::kUnavailable, "no memory for the {} bytes of tensor {}", size,
                 Quote(info.name));
  }
  return Tensor(std::move(info), block->bytes().first(size), block, block.get());
}

absl::StatusOr<Tensor> Tensor::Clone() const {
  ASSIGN_OR_RETURN(Tensor copy, Allocate(info_));
  std::ranges::copy(bytes_, copy.bytes_.begin());
  return copy;
}

absl::StatusOr<Tensor> Tensor::Borrow(TensorInfo info, std::span<std::byte> bytes,
                                      std::shared_ptr<void> owner, HostBlock* block) {
  RETURN_IF_ERROR(info.CheckSize(bytes.size()));
  return Tensor(std::move(info), bytes, std::move(owner), block);
}

}  // namespace opserve
