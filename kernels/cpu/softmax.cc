// Float softmax and log_softmax. Long rows are vectorized along the row. Columns and short rows are
// vectorized across lines, which needs no reduction over lanes.
#include <algorithm>

#include <vector>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/line_blocks.h"
#include "kernels/cpu/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/softmax.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/real-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

// No line needs a test for NaN or infinity. In a line that holds NaN or +inf, or only -inf, some
// exponent is NaN, which reaches every result through the sum.

float RowPeak(const float* x, int64_t length) {
  Real peaks[4] = {-kInfinity, -kInfinity, -kInfinity, -kInfinity};
  int64_t i = 0;
  for (; i + 4 * kLanes <= length; i += 4 * kLanes) {
    for (int j = 0; j < 4; ++j) peaks[j] = Max(peaks[j], Load(x + i + j * kLanes));
  }
  Real peak = Max(Max(peaks[0], peaks[1]), Max(peaks[2], peaks[3]));
  for (; i + kLanes <= length; i += kLanes) peak = Max(peak, Load(x + i));
  if (i < length) peak = Max(peak, LoadFirst(x + i, length - i, -kInfinity));
  return MaxOfLanes(peak);
}

// What the first pass leaves in y, and what it adds to the sum.
struct Term {
  Real kept;
  Real mass;
};

template <bool kLog>
HWY_INLINE Term TermOf(Real x, Real peak, Real beta) {
  const Real exponent = SoftmaxExponent(x, peak, beta);
  const Real mass = BoundedExp(exponent);
  return {kLog ? exponent : mass, mass};
}

template <bool kLog>
HWY_INLINE Real NormalizerOf(Real sum) {
  return kLog ? KeepNan(sum, Log(sum)) : 1.0f / sum;
}

template <bool kLog>
HWY_INLINE Real Normalize(Real kept, Real normalizer) {
  return kLog ? kept - normalizer : kept * normalizer;
}

// A float32 sum drifts, so it takes only this many terms before a float64 sum takes over.
constexpr int64_t kTermsInFloat = 16;

template <bool kLog>
void SoftmaxRow(const float* x, float* y, int64_t length, float beta) {
  const Real peak = RowPeak(x, length);
  const int64_t whole = length / kLanes * kLanes;
  double sum = 0;
  for (int64_t i = 0; i < whole;) {
    Real masses = 0.0f;
    for (const int64_t end = std::min(whole, i + kTermsInFloat * kLanes); i < end; i += kLanes) {
      const Term term = TermOf<kLog>(Load(x + i), peak, beta);
      Store(term.kept, y + i);
      masses = masses + term.mass;
    }
    sum += SumOfLanes(masses);
  }
  if (whole < length) {
    const Term term = TermOf<kLog>(LoadFirst(x + whole, length - whole, -kInfinity), peak, beta);
    StoreFirst(term.kept, y + whole, length - whole);
    sum += SumOfLanes(term.mass);
  }
  const Real normalizer = NormalizerOf<kLog>(static_cast<float>(sum));
  Map(y, y, length, [=](Real kept) HWY_ATTR { return Normalize<kLog>(kept, normalizer); });
}

// In place. The tile's rows have room for a whole number of vectors.
template <bool kLog>
void SoftmaxColumns(float* tile, int64_t pitch, int64_t length, int64_t columns, float beta) {
  for (float* x = tile; x < tile + columns; x += kLanes) {
    const int64_t end = length * pitch;
    Real peak = -kInfinity;
    for (int64_t i = 0; i < end; i += pitch) peak = Max(peak, Load(x + i));

    Real sum = 0.0f;
    Real lost = 0.0f;  // Kahan's compensation.
    for (int64_t i = 0; i < end; i += pitch) {
      const Term term = TermOf<kLog>(Load(x + i), peak, beta);
      Store(term.kept, x + i);
      const Real addend = term.mass + lost;
      const Real next = sum + addend;
      lost = addend - (next - sum);
      sum = next;
    }

    const Real normalizer = NormalizerOf<kLog>(sum);
    for (int64_t i = 0; i < end; i += pitch) Store(Normalize<kLog>(Load(x + i), normalizer), x + i);
  }
}

template <bool kLog>
class BlockRunner {
 public:
  BlockRunner(const Softmax& op, const Operands& operands, int64_t width)
      : length_(op.lines.length),
        inner_(op.lines.inner),
        beta_(op.beta),
        operands_(operands),
        across_lines_(2 * width >= kLanes && (inner_ > 1 || length_ < 2 * kLanes)),
        // An odd number of vectors keeps a column from crowding into one cache set.
        pitch_(across_lines_ ? (DivideUp(width, kLanes) | 1) * kLanes : width) {
    if (across_lines_ || inner_ > 1) columns_.resize(length_ * pitch_);
    const bool plain = IsPlain(operands.x) && IsPlain(operands.y);
    if (inner_ == 1 ? !plain : !across_lines_) rows_.resize(length_ * width);
  }

  void Run(LineBlocks::Block block) { inner_ == 1 ? RunRows(block) : RunColumns(block); }

 private:
  void RunRows(LineBlocks::Block block) {
    const int64_t count = block.lines * length_;
    const float* x = Read(operands_.x, block.first, count, rows_.data());
    Write(operands_.y, block.first, count, rows_.data(), [&](float* y) HWY_ATTR {
      if (!across_lines_) return AlongRows(x, y, block.lines);
      Transpose(x, length_, block.lines, length_, columns_.data(), pitch_);
      SoftmaxColumns<kLog>(columns_.data(), pitch_, length_, block.lines, beta_);
      Transpose(columns_.data(), pitch_, length_, block.lines, y, length_);
    });
  }

  void RunColumns(LineBlocks::Block block) {
    const Runs runs = {block.first, block.lines, length_, inner_, pitch_};
    Decode(operands_.x, runs, columns_.data());
    if (across_lines_) {
      SoftmaxColumns<kLog>(columns_.data(), pitch_, length_, block.lines, beta_);
    } else {
      Transpose(columns_.data(), pitch_, length_, block.lines, rows_.data(), length_);
      AlongRows(rows_.data(), rows_.data(), block.lines);
      Transpose(rows_.data(), length_, block.lines, length_, columns_.data(), pitch_);
    }
    Encode(columns_.data(), runs, operands_.y);
  }

  void AlongRows(const float* x, float* y, int64_t rows) const {
    for (int64_t row = 0; row < rows; ++row) {
      SoftmaxRow<kLog>(x + row * length_, y + row * length_, length_, beta_);
    }
  }

  int64_t length_;
  int64_t inner_;
  float beta_;
  const Operands& operands_;
  bool across_lines_;
  int64_t pitch_;
  std::vector<float> rows_;     // [line][length]
  std::vector<float> columns_;  // [length][pitch]
};

template <bool kLog>
void RunBlocksAs(const Softmax& op, const Operands& operands, Units units) {
  const LineBlocks blocks(op.lines);
  BlockRunner<kLog> runner(op, operands, blocks.width());
  for (int64_t unit = units.begin; unit < units.end; ++unit) runner.Run(blocks[unit]);
}

}  // namespace

void RunRow(const float* x, float* y, int64_t length, float beta, bool log) {
  log ? SoftmaxRow<true>(x, y, length, beta) : SoftmaxRow<false>(x, y, length, beta);
}

void RunSoftmax(const Softmax& op, const Operands& operands, Units units) {
  op.log ? RunBlocksAs<true>(op, operands, units) : RunBlocksAs<false>(op, operands, units);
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

int64_t CountUnits(const Softmax& op) { return LineBlocks(op.lines).count(); }

void Run(const Softmax& op, const Operands& operands, Units units) {
  HWY_DYNAMIC_DISPATCH(RunSoftmax)(op, operands, units);
}

}  // namespace opserve::kernels::cpu
#endif
