// Moves elements between tensors of any type and the float32 tiles that the CPU kernels work on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "kernels/stage.h"

namespace opserve::kernels::cpu {

struct Source {
  Encoding encoding;
  const std::byte* data = nullptr;
  std::span<const ActivationStep> steps;  // Applied after decoding.
};

struct Target {
  Encoding encoding;
  std::byte* data = nullptr;
  std::span<const ActivationStep> steps;  // Applied before encoding.
};

struct IndexTarget {
  std::optional<DataType> type;  // Without one, nothing is stored.
  std::byte* data = nullptr;
};

// Runs of consecutive elements. The pitches are the distances between their starts.
struct Runs {
  int64_t first = 0;  // In the tensor.
  int64_t length = 0;
  int64_t count = 1;
  int64_t tensor_pitch = 0;
  int64_t tile_pitch = 0;
};

void Decode(const Source& source, const Runs& runs, float* tile);
void Encode(float* tile, const Runs& runs, const Target& target);  // It spoils the tile.

// In place.
void Activate(std::span<const ActivationStep> steps, float* values, int64_t count);

// Whether a tensor's own memory can stand in for a tile.
inline bool IsPlain(const auto& tensor) {
  return tensor.encoding.type == DataType::kFp32 && tensor.steps.empty();
}

// One run as floats: the tensor's own memory if it is plain, else `tile`, filled.
inline const float* Read(const Source& source, int64_t first, int64_t length, float* tile) {
  if (IsPlain(source)) {
    return reinterpret_cast<const float*>(source.data) + first;
  }
  Decode(source, {first, length}, tile);
  return tile;
}

// Calls `fill` with the place for one run of floats: the tensor's own memory if it is plain, else
// `tile`, which is then encoded.
template <typename Fill>
[[gnu::always_inline]] inline void Write(const Target& target, int64_t first, int64_t length,
                                         float* tile, const Fill& fill) {
  const bool direct = IsPlain(target);
  fill(direct ? reinterpret_cast<float*>(target.data) + first : tile);
  if (!direct) Encode(tile, {first, length}, target);
}

}  // namespace opserve::kernels::cpu
