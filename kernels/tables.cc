#include "kernels/tables.h"

#include <gemmlowp/fixedpoint/fixedpoint.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "kernels/cpu/kernels.h"

namespace opserve::kernels {
namespace {

ExpTable ComputeExpTable(double step) {
  constexpr int64_t kOne = int64_t{1} << 31;
  int shift = 0;
  const double fraction = std::frexp(std::min(step * 0x1p26, double{kOne - 1}), &shift);
  int64_t multiplier = std::llround(fraction * kOne);
  if (multiplier == kOne) {
    multiplier /= 2;
    ++shift;
  }

  // Further from the maximum than this, the exponent would not fit Q5.26.
  const int64_t radius = (int64_t{31} << 26) >> shift;
  ExpTable table{};
  for (int64_t distance = 0; distance <= std::min<int64_t>(radius, 255); ++distance) {
    const int32_t exponent = gemmlowp::SaturatingRoundingDoublingHighMul(
        static_cast<int32_t>(-(distance << shift)), static_cast<int32_t>(multiplier));
    table[distance] =
        gemmlowp::exp_on_negative_values(gemmlowp::FixedPoint<int32_t, 5>::FromRaw(exponent)).raw();
  }
  return table;
}

}  // namespace

Lookup Tabulate(const Elementwise& op, const Encoding& x, const Encoding& y) {
  std::array<uint8_t, 256> inputs{};
  std::iota(inputs.begin(), inputs.end(), 0);
  auto table = std::make_shared<std::vector<std::byte>>(inputs.size() * SizeOf(y.type));
  cpu::RunOnBaseline(Elementwise{inputs.size(), op.steps},
                     {{x, std::as_bytes(std::span(inputs)).data()}, {y, table->data()}});
  return {op.count, std::move(table)};
}

std::shared_ptr<const ExpTable> MakeExpTable(double step) {
  // A table costs more than a row of a thousand classes, and callers repeat their scale.
  thread_local double last_step = 0;
  thread_local std::shared_ptr<const ExpTable> last_table;
  if (step != last_step) {
    last_table = std::make_shared<ExpTable>(ComputeExpTable(step));
    last_step = step;
  }
  return last_table;
}

}  // namespace opserve::kernels
