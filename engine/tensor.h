#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "engine/host_block.h"
#include "opserve/data_type.h"

namespace opserve {

inline constexpr size_t kMaxRank = 8;
using Shape = absl::InlinedVector<int64_t, kMaxRank>;

// "[2, 3]".
std::string ToString(const Shape& shape);

// All that validation needs to know of a tensor. It may hold anything that a caller sent.
struct TensorInfo {
  std::string name;
  DataType type = DataType::kFp32;
  Shape shape;
  std::optional<double> scale;  // real = (q - zero_point) * scale
  std::optional<int64_t> zero_point;

  // Refuses a rank past kMaxRank, a negative dimension, and a size that could never fit.
  absl::Status CheckShape() const;

  // The same, and that the elements take exactly `given` bytes.
  absl::Status CheckSize(size_t given) const;

  // These require a shape that passed CheckShape.
  int64_t elements() const;
  size_t bytes() const { return static_cast<size_t>(elements()) * SizeOf(type); }
};

// Row-major elements. Copies share the bytes.
class Tensor {
 public:
  // Uninitialized bytes, which may hold an earlier tensor. `info` must have passed CheckShape.
  static absl::StatusOr<Tensor> Allocate(TensorInfo info);

  // Uses `bytes`, which `owner` (or else the caller) keeps alive, and which must be aligned for the
  // type. Checks the shape, and that the size is exact. `block` is the one that holds the bytes, if
  // any.
  static absl::StatusOr<Tensor> Borrow(TensorInfo info, std::span<std::byte> bytes,
                                       std::shared_ptr<void> owner = nullptr,
                                       HostBlock* block = nullptr);

  // The same elements, in new bytes.
  absl::StatusOr<Tensor> Clone() const;

  const TensorInfo& info() const { return info_; }
  std::span<std::byte> bytes() const { return bytes_; }
  const std::shared_ptr<void>& owner() const { return owner_; }
  HostBlock* block() const { return block_; }

  // Another process may change the bytes at any time.
  bool shared() const { return block_ != nullptr && block_->shared(); }

 private:
  Tensor(TensorInfo info, std::span<std::byte> bytes, std::shared_ptr<void> owner,
         HostBlock* block);

  TensorInfo info_;
  std::span<std::byte> bytes_;
  std::shared_ptr<void> owner_;
  HostBlock* block_;
};

// Room for what one stage passes to the next.
inline absl::StatusOr<Tensor> AllocateBytes(size_t bytes) {
  return Tensor::Allocate({"between steps", DataType::kUint8, {static_cast<int64_t>(bytes)}});
}

}  // namespace opserve
