// Activations. A unit is a tile, which goes through every step while it is in the L1 cache.
#include <algorithm>
#include <array>

#include "kernels/arithmetic.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/real-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {

// Small enough that one tile's memory traffic overlaps its neighbours' arithmetic.
constexpr int64_t kTile = 512;

#define ATTRIBUTE(name, ...) const float name = *values++;
#define ACTIVATION(name, summary, range, attributes, ...)                               \
  void Apply_##name([[maybe_unused]] const float* values, const float* from, float* to, \
                    int64_t count) {                                                    \
    attributes;                                                                         \
    const auto formula = [=](Real x) INLINED -> Real __VA_ARGS__;                       \
    Map(from, to, count, [=](Real x) INLINED { return KeepNan(x, formula(x)); });       \
  }
#include "kernels/math/activations.inc"
#undef ACTIVATION
#undef ATTRIBUTE

constexpr std::array kApply = {
#define ACTIVATION(name, ...) Apply_##name,
#include "kernels/math/activations.inc"
#undef ACTIVATION
};

void ApplySteps(std::span<const ActivationStep> steps, const float* from, float* to,
                int64_t count) {
  for (const ActivationStep& step : steps) {
    if (from == to && step.activation->range == OutputRange::kUnchanged) continue;
    kApply[step.activation->index](step.attributes.data(), from, to, count);
    from = to;
  }
}

void RunTiles(const Elementwise& op, const Operands& operands, Units units) {
  HWY_ALIGN float tile[kTile];
  for (int64_t unit = units.begin; unit < units.end; ++unit) {
    const int64_t first = unit * kTile;
    const int64_t count = std::min(kTile, op.count - first);
    const float* from = Read(operands.x, first, count, tile);
    Write(operands.y, first, count, tile,
          [&](float* to) { ApplySteps(op.steps, from, to, count); });
  }
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::kernels::cpu {

HWY_EXPORT(ApplySteps);
HWY_EXPORT(RunTiles);

void Activate(std::span<const ActivationStep> steps, float* values, int64_t count) {
  HWY_DYNAMIC_DISPATCH(ApplySteps)(steps, values, values, count);
}

int64_t CountUnits(const Elementwise& op) { return DivideUp(op.count, HWY_STATIC_DISPATCH(kTile)); }

void Run(const Elementwise& op, const Operands& operands, Units units) {
  HWY_DYNAMIC_DISPATCH(RunTiles)(op, operands, units);
}

void RunOnBaseline(const Elementwise& op, const Operands& operands) {
  HWY_STATIC_DISPATCH(RunTiles)(op, operands, {0, CountUnits(op)});
}

}  // namespace opserve::kernels::cpu
#endif
