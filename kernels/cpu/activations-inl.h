// Activations. A unit is a tile, which goes through every step while it is in the L1 cache.
#if defined(OPSERVE_KERNELS_CPU_ACTIVATIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_ACTIVATIONS_INL_H
#undef OPSERVE_KERNELS_CPU_ACTIVATIONS_INL_H
#else
#define OPSERVE_KERNELS_CPU_ACTIVATIONS_INL_H
#endif

#include <algorithm>
#include <array>

#include "kernels/cpu/codec-inl.h"
#include "kernels/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {

namespace {

// Small enough that one tile's memory traffic overlaps its neighbours' arithmetic.
constexpr int64_t kTile = 512;

// to[i] = function(from[i]), for elements of kType. `to` may be `from`. Unless they are FP32,
// `count` is a multiple of kTile.
template <DataType kType, typename Function>
HWY_INLINE void MapAs(const void* from, void* to, int64_t count, const Function& function) {
  if constexpr (kType == kFp32) {
    Map(static_cast<const float*>(from), static_cast<float*>(to), count, function);
  } else if constexpr (kType == kBf16) {
    // Both halves of a word are worked on where they lie. A NaN here is x or the default one, so
    // its low bits are clear, and rounding keeps it.
    const auto* const x = static_cast<const uint16_t*>(from);
    auto* const y = static_cast<uint16_t*>(to);
    constexpr hn::ScalableTag<uint16_t> kCodes;
    const auto high_half = hn::Set(kWords, 0xffff0000);
    for (int64_t i = 0; i < count; i += 2 * kLanes) {
      const auto pairs = hn::BitCast(kWords, hn::LoadU(kCodes, x + i));
      const Real even = function(hn::BitCast(kFloats, hn::ShiftLeft<16>(pairs)));
      const Real odd = function(hn::BitCast(kFloats, hn::And(pairs, high_half)));
      const auto both =
          hn::OrAnd(hn::ShiftRight<16>(RoundToBfloat(even)), RoundToBfloat(odd), high_half);
      hn::StoreU(hn::BitCast(kCodes, both), kCodes, y + i);
    }
  } else {
    const Codec<kType> codec({kType});
    const auto* const x = static_cast<const Bits<kType>*>(from);
    auto* const y = static_cast<Bits<kType>*>(to);
    for (int64_t i = 0; i < count; i += 2 * kLanes) {
      const Real first = function(codec.Decode(hn::LoadU(codec.kCodes, x + i)));
      const Real second = function(codec.Decode(hn::LoadU(codec.kCodes, x + i + kLanes)));
      hn::StoreU(codec.Encode(first), codec.kCodes, y + i);
      hn::StoreU(codec.Encode(second), codec.kCodes, y + i + kLanes);
    }
  }
}

#define ATTRIBUTE(name, ...) const float name = *values++;
#define ACTIVATION(name, summary, range, attributes, ...)                                  \
  template <DataType kType>                                                                \
  void Apply_##name([[maybe_unused]] const float* values, const void* from, void* to,      \
                    int64_t count) {                                                       \
    attributes;                                                                            \
    const auto formula = [=](Real x) INLINED -> Real __VA_ARGS__;                          \
    MapAs<kType>(from, to, count, [=](Real x) INLINED { return KeepNan(x, formula(x)); }); \
  }
#include "kernels/math/activations.inc"
#undef ACTIVATION
#undef ATTRIBUTE

template <DataType kType>
void Apply(const ActivationStep& step, const void* from, void* to, int64_t count) {
  static constexpr std::array kFunctions = {
#define ACTIVATION(name, ...) Apply_##name<kType>,
#include "kernels/math/activations.inc"
#undef ACTIVATION
  };
  kFunctions[step.activation->index](step.attributes.data(), from, to, count);
}

void ApplySteps(std::span<const ActivationStep> steps, const float* from, float* to,
                int64_t count) {
  for (const ActivationStep& step : steps) {
    if (from == to && step.activation->range == OutputRange::kUnchanged) continue;
    Apply<kFp32>(step, from, to, count);
    from = to;
  }
}

// A lone activation within one float type needs no tile. Returns how many units it did.
int64_t RunFused([[maybe_unused]] const Elementwise& op, [[maybe_unused]] const Operands& operands,
                 [[maybe_unused]] Units units) {
#if HWY_NATIVE_FMA
  const DataType type = operands.x.encoding.type;
  const bool lone = op.steps.size() == 1 && operands.x.steps.empty() && operands.y.steps.empty();
  if (lone && !IsInteger(type) && type == operands.y.encoding.type) {
    const auto apply = type == kFp32 ? Apply<kFp32> : (type == kFp16 ? Apply<kFp16> : Apply<kBf16>);
    const int64_t whole = std::min(units.end, op.count / kTile) - units.begin;
    const size_t offset = units.begin * kTile * SizeOf(type);
    apply(op.steps.front(), operands.x.data + offset, operands.y.data + offset, whole * kTile);
    return whole;
  }
#endif
  return 0;
}

void RunTiles(const Elementwise& op, const Operands& operands, Units units) {
  HWY_ALIGN float tile[kTile];
  for (int64_t unit = units.begin + RunFused(op, operands, units); unit < units.end; ++unit) {
    const int64_t first = unit * kTile;
    const int64_t count = std::min(kTile, op.count - first);
    const float* from = Read(operands.x, first, count, tile);
    Write(operands.y, first, count, tile,
          [&](float* to) { ApplySteps(op.steps, from, to, count); });
  }
}

}  // namespace
}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
