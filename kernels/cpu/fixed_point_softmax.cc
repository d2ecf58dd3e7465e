// The bit-exact 8-bit softmax. The loops are plain integer code, which the compiler vectorizes for
// each target.
#include <gemmlowp/fixedpoint/fixedpoint.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/line_blocks.h"
#include "kernels/cpu/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/fixed_point_softmax.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

// `flip` is 0x80 for INT8, which turns it into UINT8 and back. `exp` has room for a row.
// `y` may be `x`.
void SoftmaxRow(const uint8_t* x, uint8_t* y, int64_t length, uint8_t flip, const ExpTable& table,
                uint32_t* HWY_RESTRICT exp) {
  uint8_t peak = 0;
  for (int64_t i = 0; i < length; ++i) peak = std::max<uint8_t>(peak, x[i] ^ flip);

  // The distance is the same modulo 256 with or without the flip.
  const uint8_t raw_peak = peak ^ flip;
  for (int64_t i = 0; i < length; ++i) exp[i] = table[static_cast<uint8_t>(raw_peak - x[i])];

  uint64_t sum = 0;  // Q12.19, with room to spare.
  for (int64_t i = 0; i < length; ++i) sum += (exp[i] + 2048) >> 12;
  if (sum >= 1 << 28) {  // Every probability is under half a step.
    std::memset(y, flip, length);
    return;
  }

  const int headroom = std::countl_zero(static_cast<uint32_t>(sum));
  const auto excess = static_cast<int32_t>((sum << headroom) - (uint64_t{1} << 31));
  const uint32_t reciprocal =
      gemmlowp::one_over_one_plus_x_for_x_in_0_1(gemmlowp::FixedPoint<int32_t, 0>::FromRaw(excess))
          .raw();
  const int shift = 35 - headroom;
  const uint32_t half_step = 1U << (shift - 1);
  for (int64_t i = 0; i < length; ++i) {
    // gemmlowp's rounding multiplication and division, for operands that are never negative.
    const auto product = static_cast<uint32_t>((uint64_t{reciprocal} * exp[i] + (1 << 30)) >> 31);
    y[i] = std::min((product + half_step) >> shift, 255U) ^ flip;
  }
}

}  // namespace

void RunFixedPoint(const FixedPointSoftmax& op, const Operands& operands, Units units) {
  const auto [outer, length, inner] = op.lines;
  const uint8_t flip = operands.x.encoding.type == DataType::kInt8 ? 0x80 : 0;
  const LineBlocks blocks(op.lines);
  std::vector<uint32_t> exp(length);
  std::vector<uint8_t> rows(inner == 1 ? 0 : length * blocks.width());

  for (int64_t unit = units.begin; unit < units.end; ++unit) {
    const auto [first, lines] = blocks[unit];
    const auto* x = reinterpret_cast<const uint8_t*>(operands.x.data) + first;
    auto* y = reinterpret_cast<uint8_t*>(operands.y.data) + first;
    if (inner > 1) Transpose(x, inner, length, lines, rows.data(), length);
    const uint8_t* from = inner > 1 ? rows.data() : x;
    uint8_t* to = inner > 1 ? rows.data() : y;
    for (int64_t at = 0; at < lines * length; at += length) {
      SoftmaxRow(from + at, to + at, length, flip, *op.exp, exp.data());
    }
    if (inner > 1) Transpose(rows.data(), length, lines, length, y, inner);
  }
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::kernels::cpu {

HWY_EXPORT(RunFixedPoint);

int64_t CountUnits(const FixedPointSoftmax& op) { return LineBlocks(op.lines).count(); }

void Run(const FixedPointSoftmax& op, const Operands& operands, Units units) {
  HWY_DYNAMIC_DISPATCH(RunFixedPoint)(op, operands, units);
}

}  // namespace opserve::kernels::cpu
#endif
