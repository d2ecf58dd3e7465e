#include "kernels/cpu/convert.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/convert.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/scalar-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

template <DataType kType>
using Bits = hwy::UnsignedFromSize<SizeOf(kType)>;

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

HWY_INLINE Runs Merged(const Runs& runs) {
  const bool adjacent = runs.tensor_pitch == runs.length && runs.tile_pitch == runs.length;
  return adjacent ? Runs{runs.first, runs.length * runs.count} : runs;
}

}  // namespace

void DecodeRuns(const Source& source, const Runs& unmerged, float* tile) {
  WithConstant(source.encoding.type, [&]<DataType kType>() HWY_ATTR {
    const Runs runs = Merged(unmerged);
    const float scale = source.encoding.scale;
    const auto zero_point = static_cast<float>(source.encoding.zero_point);
    for (int64_t run = 0; run < runs.count; ++run) {
      const Bits<kType>* HWY_RESTRICT from =
          reinterpret_cast<const Bits<kType>*>(source.data) + runs.first + run * runs.tensor_pitch;
      float* HWY_RESTRICT to = tile + run * runs.tile_pitch;
      for (int64_t i = 0; i < runs.length; ++i) {
        to[i] = DecodeElement(kType, from[i], scale, zero_point);
      }
    }
  });
}

void EncodeRuns(const float* tile, const Runs& unmerged, const Target& target) {
  WithConstant(target.encoding.type, [&]<DataType kType>() HWY_ATTR {
    const Runs runs = Merged(unmerged);
    const float scale = target.encoding.scale;
    const float inverse_scale = 1 / scale;
    const auto zero_point = static_cast<float>(target.encoding.zero_point);
    for (int64_t run = 0; run < runs.count; ++run) {
      const float* HWY_RESTRICT from = tile + run * runs.tile_pitch;
      Bits<kType>* HWY_RESTRICT to =
          reinterpret_cast<Bits<kType>*>(target.data) + runs.first + run * runs.tensor_pitch;
      for (int64_t i = 0; i < runs.length; ++i) {
        to[i] = EncodeElement(kType, from[i], scale, inverse_scale, zero_point);
      }
    }
  });
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::kernels::cpu {

HWY_EXPORT(DecodeRuns);
HWY_EXPORT(EncodeRuns);

static void ActivateRuns(std::span<const ActivationStep> steps, const Runs& unmerged, float* tile) {
  if (steps.empty()) return;
  const Runs runs =
      unmerged.tile_pitch == unmerged.length ? Runs{0, unmerged.length * unmerged.count} : unmerged;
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

void StoreIndices(const int64_t* indices, int64_t count, int64_t first, int64_t stride,
                  const IndexTarget& target) {
  const auto store = [&]<typename T>(T* to) {
    for (int64_t i = 0; i < count; ++i) to[first + i * stride] = static_cast<T>(indices[i]);
  };
  if (target.type == DataType::kInt64) store(reinterpret_cast<int64_t*>(target.data));
  if (target.type == DataType::kInt32) store(reinterpret_cast<int32_t*>(target.data));
  if (target.type == DataType::kUint8) store(reinterpret_cast<uint8_t*>(target.data));
}

}  // namespace opserve::kernels::cpu
#endif
