// Float softmax and log_softmax.
#include <algorithm>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/softmax_layout.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/softmax.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/softmax_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

// No line needs a test for NaN or infinity. In a line that holds NaN or +inf, or only -inf, some
// exponent is NaN, which reaches every result through the sum.
template <bool kLog>
struct FloatMath {
  float beta;

  HWY_INLINE Term TermOf(Real x, Real peak) const {
    const Real exponent = SoftmaxExponent(x, peak, kLog ? beta : beta * kLog2E);
    const Real mass = Exp2(kLog ? exponent * kLog2E : exponent);
    return {kLog ? exponent : mass, mass};
  }

  static HWY_INLINE Real Add(Real a, Real b) { return a + b; }

  // Kahan's compensated sum.
  static HWY_INLINE Tally Accumulate(Tally tally, Real mass) {
    const Real addend = mass + tally.lost;
    const Real sum = tally.sum + addend;
    return {sum, addend - (sum - tally.sum)};
  }

  static HWY_INLINE Real NormalizerOf(Real sum) {
    return kLog ? KeepNan(sum, Log(sum)) : 1.0f / sum;
  }

  static HWY_INLINE Real Normalize(Real kept, Real normalizer) {
    return kLog ? kept - normalizer : kept * normalizer;
  }
};

// For `length` >= kLanes. `y` may be `x`.
//
// The loop that takes a row's exponentials also finds the next row's peak and normalizes the last
// row, so that memory is never idle. A row's tail is the whole vector that ends with it.
template <typename Math>
void SoftmaxRows(const Math math, const float* x, float* y, int64_t rows, int64_t length) {
  const int64_t vectors = (length - 1) / kLanes;  // Before the tail.
  const int64_t tail = length - kLanes;
  const Condition repeated = hn::FirstN(kFloats, vectors * kLanes - tail);

  Real peaks =
      PeakOf(Load(x + tail), vectors, [&](int64_t i) INLINED { return Load(x + i * kLanes); });
  Real normalizer = 0.0f;
  Real kept_tail = 0.0f;
  const auto finish_last = [&](int64_t i) INLINED {
    float* const at = y - length + i * kLanes;
    Store(math.Normalize(Load(at), normalizer), at);
  };

  for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
    const Real peak = hn::MaxOfLanes(kFloats, peaks.lanes);
    const float* next = row + 1 < rows ? x + length : x;
    peaks = Load(next + tail);
    const Term term_of_tail = math.TermOf(Load(x + tail), peak);
    const auto mass = [&](int64_t i) INLINED {
      constexpr int64_t kAhead = 512;
      __builtin_prefetch(next + i * kLanes + kAhead);
      __builtin_prefetch(y + i * kLanes + kAhead);
      peaks = Max(peaks, Load(next + i * kLanes));
      const Term term = math.TermOf(Load(x + i * kLanes), peak);
      Store(term.kept, y + i * kLanes);
      return term.mass;
    };
    Real sums = hn::IfThenZeroElse(repeated, term_of_tail.mass.lanes);
    if (row == 0) {
      sums = sums + SumOf<Math>(vectors, mass);
    } else {
      sums = sums + SumOf<Math>(vectors, [&](int64_t i) INLINED {
               finish_last(i);
               return mass(i);
             });
      Store(math.Normalize(kept_tail, normalizer), y - kLanes);
    }
    normalizer = math.NormalizerOf(hn::SumOfLanes(kFloats, sums.lanes));
    kept_tail = term_of_tail.kept;
  }

  for (int64_t i = 0; i < vectors; ++i) finish_last(i);
  Store(math.Normalize(kept_tail, normalizer), y - kLanes);
}

template <typename Math>
void RunUnits(const Math& math, const Lines& lines, const Operands& operands, Units units) {
  const SoftmaxLayout layout(lines);
  if (layout.kind() != SoftmaxLayout::kRows) return TileSoftmax(math, lines, operands).Run(units);

  // With no tile to fit, all the rows go in one sweep, unless four of them overfill the cache.
  const bool plain = IsPlain(operands.x) && IsPlain(operands.y);
  const int64_t width = layout.width();
  const auto [begin, end] = layout.Slices(units);
  const int64_t step = plain && lines.length <= 1 << 16 ? end : width;
  const Scratch<float> tile(plain ? 0 : width * lines.length);
  for (int64_t row = begin; row < end; row += step) {
    const int64_t rows = std::min(step, end - row);
    const float* x = Read(operands.x, row * lines.length, rows * lines.length, tile.data());
    Write(operands.y, row * lines.length, rows * lines.length, tile.data(),
          [&](float* y) HWY_ATTR { SoftmaxRows(math, x, y, rows, lines.length); });
  }
}

}  // namespace

void RunSoftmax(const Softmax& op, const Operands& operands, Units units) {
  if (op.log) return RunUnits(FloatMath<true>{op.beta}, op.lines, operands, units);
  RunUnits(FloatMath<false>{op.beta}, op.lines, operands, units);
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::kernels::cpu {

HWY_EXPORT(RunSoftmax);

int64_t CountUnits(const Softmax& op) { return SoftmaxLayout(op.lines).blocks(); }

void Run(const Softmax& op, const Operands& operands, Units units) {
  HWY_DYNAMIC_DISPATCH(RunSoftmax)(op, operands, units);
}

}  // namespace opserve::kernels::cpu
#endif
