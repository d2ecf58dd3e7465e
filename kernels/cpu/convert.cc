#include "kernels/cpu/convert.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/convert.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/codec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

using enum DataType;

template <typename Visit>
HWY_INLINE void WithConstant(DataType type, const Visit& visit) {
  switch (type) {
    case kFp16:
      return visit.template operator()<kFp16>();
    case kBf16:
      return visit.template operator()<kBf16>();
    case kUint8:
      return visit.template operator()<kUint8>();
    case kInt8:
      return visit.template operator()<kInt8>();
    case kInt16:
      return visit.template operator()<kInt16>();
    default:
      return visit.template operator()<kFp32>();
  }
}

// Calls visit(the place in the tensor, the place in the tile, length), with adjacent runs merged.
template <typename Visit>
HWY_INLINE void ForEachRun(const Runs& runs, const Visit& visit) {
  const int64_t tensor_pitch = runs.tensor_pitch;
  const int64_t tile_pitch = runs.tile_pitch;
  const bool adjacent = tensor_pitch == runs.length && tile_pitch == runs.length;
  const int64_t length = adjacent ? runs.length * runs.count : runs.length;
  for (int64_t left = adjacent ? 1 : runs.count, in_tensor = runs.first, in_tile = 0; left > 0;
       --left, in_tensor += tensor_pitch, in_tile += tile_pitch) {
    visit(in_tensor, in_tile, length);
  }
}

// Covers `length` >= kLanes elements with whole vectors, of which the last may overlap another.
template <typename Visit>
HWY_INLINE void ForEachVector(int64_t length, const Visit& visit) {
  int64_t i = 0;
  for (; i + 2 * kLanes < length; i += 2 * kLanes) {
    visit(i);
    visit(i + kLanes);
  }
  if (i + kLanes < length) visit(i);
  visit(length - kLanes);
}

}  // namespace

void DecodeRuns(const Source& source, const Runs& runs, float* tile) {
  WithConstant(source.encoding.type, [&]<DataType kType>() HWY_ATTR {
    const Codec<kType> codec(source.encoding);
    const auto* const tensor = reinterpret_cast<const Bits<kType>*>(source.data);
    ForEachRun(runs, [=](int64_t in_tensor, int64_t in_tile, int64_t length) INLINED {
      const auto* const from = tensor + in_tensor;
      float* const to = tile + in_tile;
      if (length < kLanes) {
        return StoreFirst(codec.Decode(LoadLanes(codec.kCodes, from, length)), to, length);
      }
      ForEachVector(length, [&](int64_t i) INLINED {
        Store(codec.Decode(hn::LoadU(codec.kCodes, from + i)), to + i);
      });
    });
  });
}

void EncodeRuns(const float* tile, const Runs& runs, const Target& target) {
  WithConstant(target.encoding.type, [&]<DataType kType>() HWY_ATTR {
    const Codec<kType> codec(target.encoding);
    auto* const tensor = reinterpret_cast<Bits<kType>*>(target.data);
    ForEachRun(runs, [=](int64_t in_tensor, int64_t in_tile, int64_t length) INLINED {
      const float* const from = tile + in_tile;
      auto* const to = tensor + in_tensor;
      if (length < kLanes) {
        return StoreLanes(codec.Encode(LoadFirst(from, length, 0.0f)), codec.kCodes, to, length);
      }
      ForEachVector(length, [&](int64_t i) INLINED {
        hn::StoreU(codec.Encode(Load(from + i)), codec.kCodes, to + i);
      });
    });
  });
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::kernels::cpu {

HWY_EXPORT(DecodeRuns);
HWY_EXPORT(EncodeRuns);

static void ActivateRuns(std::span<const ActivationStep> steps, const Runs& runs, float* tile) {
  if (steps.empty()) return;
  if (runs.tile_pitch == runs.length) return Activate(steps, tile, runs.length * runs.count);
  for (int64_t run = 0; run < runs.count; ++run) {
    Activate(steps, tile + run * runs.tile_pitch, runs.length);
  }
}

void Decode(const Source& source, const Runs& runs, float* tile) {
  HWY_DYNAMIC_DISPATCH(DecodeRuns)(source, runs, tile);
  ActivateRuns(source.steps, runs, tile);
}

void Encode(float* tile, const Runs& runs, const Target& target) {
  ActivateRuns(target.steps, runs, tile);
  HWY_DYNAMIC_DISPATCH(EncodeRuns)(tile, runs, target);
}

}  // namespace opserve::kernels::cpu
#endif
