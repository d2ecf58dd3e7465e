#include "engine/tensor.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <new>
#include <numeric>
#include <utility>

#include "engine/status.h"
#include "proto/huge_pages.h"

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

int64_t TensorInfo::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Tensor::Tensor(TensorInfo info, std::span<std::byte> bytes, std::shared_ptr<void> owner)
    : info_(std::move(info)), bytes_(bytes), owner_(std::move(owner)) {}

absl::StatusOr<Tensor> Tensor::Allocate(TensorInfo info) {
  // Starting on a cache line keeps SIMD stores from straddling two.
  constexpr size_t kAlignment = 64;
  const size_t size = info.bytes();
  size_t room = size + kAlignment;
  const std::shared_ptr<std::byte[]> block(new (std::nothrow) std::byte[room]);
  if (!block) {
    return Error(absl::StatusCode::kUnavailable, "no memory for the {} bytes of tensor {}", size,
                 Quote(info.name));
  }
  PreferHugePages(block.get(), room);
  void* start = block.get();
  std::align(kAlignment, size, start, room);
  return Tensor(std::move(info), {static_cast<std::byte*>(start), size}, block);
}

absl::StatusOr<Tensor> Tensor::Borrow(TensorInfo info, std::span<std::byte> bytes,
                                      std::shared_ptr<void> owner) {
  RETURN_IF_ERROR(info.CheckShape());
  if (bytes.size() != info.bytes()) {
    return Invalid("tensor {} has {} bytes, but {} of shape {} takes {}", Quote(info.name),
                   bytes.size(), NameOf(info.type), ToString(info.shape), info.bytes());
  }
  return Tensor(std::move(info), bytes, std::move(owner));
}

}  // namespace opserve
