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

  // It does not drift: groups of four are added with Kahan's compensation.
  template <typename Mass>
  static HWY_INLINE Real Sum(int64_t count, const Mass& mass) {
    Real sum = 0.0f;
    Real lost = 0.0f;
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
      const Real a = mass(i), b = mass(i + 1), c = mass(i + 2), d = mass(i + 3);
      const Real addend = (a + b) + (c + d) + lost;
      const Real next = sum + addend;
      lost = addend - (next - sum);
      sum = next;
    }
    for (; i < count; ++i) lost = lost + mass(i);
    return sum + lost;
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
      sums = sums + math.Sum(vectors, mass);
    } else {
      sums = sums + math.Sum(vectors, [&](int64_t i) INLINED {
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

  // With no tile to fit, all the rows go in one sweep.
  const bool plain = IsPlain(operands.x) && IsPlain(operands.y);
  const int64_t width = layout.width();
  const int64_t end = std::min(units.end * width, lines.outer);
  const int64_t step = plain ? end : width;
  const Scratch<float> tile(plain ? 0 : width * lines.length);
  for (int64_t row = units.begin * width; row < end; row += step) {
    const int64_t rows = std::min(step, end - row);
    const float* x = Read(operands.x, row * lines.length, rows * lines.length, tile.data());
    Write(operands.y, row * lines.length, rows * lines.length, tile.data(),
          [&](float* y) HWY_ATTR { SoftmaxRows(math, x, y, rows, lines.length); });
  }
}

template <typename Math>
void RunOneRow(const Math& math, const float* x, float* y, int64_t length) {
  if (length >= kLanes) return SoftmaxRows(math, x, y, 1, length);
  float padded[kLanes];
  Store(LoadFirst(x, length, -kInfinity), padded);
  SoftmaxRows(math, padded, padded, 1, kLanes);
  StoreFirst(Load(padded), y, length);
}

}  // namespace

void RunRow(const float* x, float* y, int64_t length, float beta, bool log) {
  if (log) return RunOneRow(FloatMath<true>{beta}, x, y, length);
  RunOneRow(FloatMath<false>{beta}, x, y, length);
}

void RunSoftmax(const Softmax& op, const Operands& operands, Units units) {
  if (op.log) return RunUnits(FloatMath<true>{op.beta}, op.lines, operands, units);
  RunUnits(FloatMath<false>{op.beta}, op.lines, operands, units);
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::kernels::cpu {

HWY_EXPORT(RunRow);
HWY_EXPORT(RunSoftmax);

void SoftmaxOfRow(const float* x, float* y, int64_t length, float beta, bool log) {
  HWY_DYNAMIC_DISPATCH(RunRow)(x, y, length, beta, log);
}

int64_t CountUnits(const Softmax& op) { return SoftmaxLayout(op.lines).blocks(); }

void Run(const Softmax& op, const Operands& operands, Units units) {
  HWY_DYNAMIC_DISPATCH(RunSoftmax)(op, operands, units);
}

}  // namespace opserve::kernels::cpu
#endif
