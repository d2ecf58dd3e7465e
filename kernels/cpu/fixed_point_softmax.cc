// The bit-exact 8-bit softmax.
#include <algorithm>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/softmax_layout.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/fixed_point_softmax.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/softmax_tiles-inl.h"
#include "kernels/cpu/tables-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

// From this sum on, in Q12.19, every probability is under half a step.
constexpr uint32_t kFullSum = 1 << 28;

HWY_INLINE Words Word(uint32_t value) { return hn::Set(kWords, value); }

// gemmlowp's SaturatingRoundingDoublingHighMul, of signed words that do not saturate it.
HWY_INLINE Words Product(Words a, Words b) {
#if HWY_TARGET == HWY_SCALAR
  return Word((int64_t{static_cast<int32_t>(a.raw)} * static_cast<int32_t>(b.raw) + (1 << 30)) >>
              31);
#else
  constexpr hn::ScalableTag<uint64_t> kPairs;
  const auto of_evens = [&](auto c, auto d) INLINED {
    const auto wide = hn::MulEven(hn::BitCast(kInts, c), hn::BitCast(kInts, d));
    return hn::Add(hn::BitCast(kPairs, wide), hn::Set(kPairs, 1 << 30));
  };
  const auto evens = of_evens(a, b);
  const auto odds = of_evens(hn::DupOdd(a), hn::DupOdd(b));
  return hn::OddEven(hn::BitCast(kWords, hn::Add(odds, odds)),
                     hn::BitCast(kWords, hn::ShiftRight<31>(evens)));
#endif
}

// What an exponential adds to the sum.
HWY_INLINE Words MassOf(Words exp) { return hn::ShiftRight<12>(hn::Add(exp, Word(2048))); }

// Division by a sum, as a product and a shift.
struct Divisor {
  Words reciprocal;
  Words shift;  // All but the last bit, which rounds.

  // For a sum from 2^19 to kFullSum. The steps are those of one_over_one_plus_x_for_x_in_0_1.
  static HWY_INLINE Divisor Of(Words sum) {
    const auto real = hn::ConvertTo(kFloats, hn::BitCast(kInts, hn::ShiftRight<8>(sum)));
    const Words top_bit = hn::Sub(hn::ShiftRight<23>(hn::BitCast(kWords, real)), Word(127 - 8));
    const Words half_denominator = hn::Shl(sum, hn::Sub(Word(30), top_bit));
    Words x = hn::Add(Word(1515870810), Product(half_denominator, Word(-1010580540)));
    for (int i = 0; i < 3; ++i) {
      const Words error = hn::Sub(Word(1 << 29), Product(half_denominator, x));
      x = hn::Add(x, hn::ShiftLeft<2>(Product(x, error)));
    }
    return {hn::Min(hn::Add(x, x), Word(INT32_MAX)), hn::Add(top_bit, Word(3))};
  }

  // From 0 to 256.
  HWY_INLINE Words Steps(Words exp) const {
    const Words halves = hn::Shr(Product(exp, reciprocal), shift);
    return hn::ShiftRight<1>(hn::Add(halves, Word(1)));
  }
};

// For tiles. x and y are whole numbers in floats; what lies between them is words.
struct FixedPointMath {
  const uint32_t* table;

  static HWY_INLINE Words AsWords(Real x) { return hn::BitCast(kWords, x.lanes); }
  static HWY_INLINE Real AsReal(Words x) { return hn::BitCast(kFloats, x); }

  HWY_INLINE Term TermOf(Real x, Real peak) const {
    const Words distance = hn::And(AsWords(peak + kRounder - x), Word(255));
    const Real exp = hn::IfThenElseZero(x > -kInfinity, AsReal(LookUp(table, distance)).lanes);
    return {exp, AsReal(MassOf(AsWords(exp)))};
  }

  static HWY_INLINE Real Add(Real a, Real b) {
    return AsReal(hn::Min(hn::Add(AsWords(a), AsWords(b)), Word(kFullSum)));
  }

  template <typename Mass>
  static HWY_INLINE Real Sum(int64_t count, const Mass& mass) {
    Real sum = 0.0f;
    for (int64_t i = 0; i < count; ++i) sum = Add(sum, mass(i));
    return sum;
  }

  static HWY_INLINE Divisor NormalizerOf(Real sum) { return Divisor::Of(AsWords(sum)); }

  static HWY_INLINE Real Normalize(Real exp, const Divisor& divisor) {
    return hn::ConvertTo(kFloats, hn::BitCast(kInts, divisor.Steps(AsWords(exp))));
  }
};

// Rows of at least kByteLanes stay in bytes. A mass is looked up as its three bytes, and each row
// gets a table of its results. A row's tail is the whole vector that ends with it.
class ByteRows {
 public:
  // `flip` is 0x80 for INT8, which turns it into UINT8 and back.
  ByteRows(const uint32_t* table, int64_t length, uint8_t flip)
      : table_(table), tail_(length - kByteLanes), flip_(flip) {
    for (int byte = 0; byte < 3; ++byte) {
      for (int i = 0; i < 256; i += kLanes) {
        const Words masses = hn::ShiftRightSame(MassOf(hn::LoadU(kWords, table + i)), 8 * byte);
        StoreBytes(hn::And(masses, Word(255)), masses_[byte].entries + i);
      }
      masses_[byte].used = CountFrom((1U << (12 + 8 * byte)) - 2048);
    }
    // The sum is at least 1, so smaller exponentials always round to 0.
    results_.used = CountFrom((1 << 22) - 2);
    std::fill_n(results_.entries, 256, 0);
  }

  // Up to kLanes rows, whose divisors share a vector.
  void Run(const uint8_t* x, uint8_t* y, int64_t rows) {
    const int64_t length = tail_ + kByteLanes;
    uint8_t peaks[kLanes];
    uint32_t sums[kLanes];
    std::fill_n(sums, kLanes, kFullSum);
    for (int64_t row = 0; row < rows; ++row) peaks[row] = Peak(x + row * length);
    for (int64_t row = 0; row < rows; ++row) sums[row] = Sum(x + row * length, peaks[row]);

    const Divisor divisors = Divisor::Of(hn::LoadU(kWords, sums));
    uint32_t reciprocals[kLanes];
    uint32_t shifts[kLanes];
    hn::StoreU(divisors.reciprocal, kWords, reciprocals);
    hn::StoreU(divisors.shift, kWords, shifts);
    for (int64_t row = 0; row < rows; ++row) {
      Divide(x + row * length, y + row * length, peaks[row],
             {Word(reciprocals[row]), Word(shifts[row])});
    }
  }

 private:
  // Saturating.
  static HWY_INLINE void StoreBytes(Words words, uint8_t* to) {
    constexpr hn::Rebind<uint8_t, hn::ScalableTag<uint32_t>> kEntries;
    hn::StoreU(hn::DemoteTo(kEntries, hn::BitCast(kInts, words)), kEntries, to);
  }

  // How many exponentials are at least `least`. They fall with the distance.
  int CountFrom(uint32_t least) const {
    int count = 0;
    for (int i = 0; i < 256; ++i) count = std::max(count, table_[i] >= least ? i + 1 : 0);
    return count;
  }

  // As it is stored. A distance from it is then the same with or without the flip.
  uint8_t Peak(const uint8_t* x) const {
    const Bytes flip = hn::Set(kBytes, flip_);
    Bytes peaks = hn::Xor(hn::LoadU(kBytes, x + tail_), flip);
    for (int64_t i = 0; i < tail_; i += kByteLanes) {
      peaks = hn::Max(peaks, hn::Xor(hn::LoadU(kBytes, x + i), flip));
    }
#if HWY_TARGET == HWY_SCALAR
    return peaks.raw ^ flip_;
#else
    // The greatest byte of each word goes to its top.
    peaks = hn::Max(peaks, hn::BitCast(kBytes, hn::ShiftLeft<8>(hn::BitCast(kWords, peaks))));
    peaks = hn::Max(peaks, hn::BitCast(kBytes, hn::ShiftLeft<16>(hn::BitCast(kWords, peaks))));
    return hn::GetLane(hn::MaxOfLanes(kWords, hn::BitCast(kWords, peaks))) >> 24 ^ flip_;
#endif
  }

  uint32_t Sum(const uint8_t* x, uint8_t peak) const {
    constexpr hn::ScalableTag<uint64_t> kSums;
    auto low = hn::Zero(kSums), middle = low, high = low;
    const Bytes peaks = hn::Set(kBytes, peak);
    const auto add = [&](int64_t at, const auto& keep) INLINED {
      const Bytes distances = hn::Sub(peaks, hn::LoadU(kBytes, x + at));
      low = hn::Add(low, hn::SumsOf8(keep(masses_[0][distances])));
      middle = hn::Add(middle, hn::SumsOf8(keep(masses_[1][distances])));
      high = hn::Add(high, hn::SumsOf8(keep(masses_[2][distances])));
    };
    int64_t i = 0;
    for (; i < tail_; i += kByteLanes) add(i, [](Bytes all) INLINED { return all; });
    const auto repeated = hn::FirstN(kBytes, i - tail_);
    add(tail_, [&](Bytes all) INLINED { return hn::IfThenZeroElse(repeated, all); });
    const auto sums = hn::Add(low, hn::ShiftLeft<8>(hn::Add(middle, hn::ShiftLeft<8>(high))));
    return std::min<uint64_t>(hn::GetLane(hn::SumOfLanes(kSums, sums)), kFullSum);
  }

  void Divide(const uint8_t* x, uint8_t* HWY_RESTRICT y, uint8_t peak, const Divisor& divisor) {
    for (int i = 0; i < results_.used; i += kLanes) {
      StoreBytes(divisor.Steps(hn::LoadU(kWords, table_ + i)), results_.entries + i);
    }
    const Bytes peaks = hn::Set(kBytes, peak);
    const Bytes flip = hn::Set(kBytes, flip_);
    const auto translate = [&](int64_t at) INLINED {
      const Bytes distances = hn::Sub(peaks, hn::LoadU(kBytes, x + at));
      hn::StoreU(hn::Xor(results_[distances], flip), kBytes, y + at);
    };
    for (int64_t i = 0; i < tail_; i += kByteLanes) translate(i);
    translate(tail_);
  }

  ByteTable masses_[3];
  ByteTable results_;
  const uint32_t* table_;
  int64_t tail_;
  uint8_t flip_;
};

}  // namespace

void RunFixedPoint(const FixedPointSoftmax& op, const Operands& operands, Units units) {
  const auto* table = reinterpret_cast<const uint32_t*>(op.exp->data());
  const DataType type = operands.x.encoding.type;
  const SoftmaxLayout layout(op.lines);
  if (layout.kind() != SoftmaxLayout::kRows) {
    const Operands in_steps = {{{type}, operands.x.data},
                               {{type, 1, operands.y.encoding.zero_point}, operands.y.data}};
    return TileSoftmax(FixedPointMath{table}, op.lines, in_steps).Run(units);
  }

  const int64_t length = op.lines.length;
  const auto* x = reinterpret_cast<const uint8_t*>(operands.x.data);
  auto* y = reinterpret_cast<uint8_t*>(operands.y.data);
  ByteRows softmax(table, length, type == DataType::kInt8 ? 0x80 : 0);
  const int64_t step = std::clamp<int64_t>(16384 / length, 1, kLanes);  // What the L1 cache holds.
  const int64_t end = std::min(units.end * layout.width(), op.lines.outer);
  for (int64_t row = units.begin * layout.width(); row < end; row += step) {
    softmax.Run(x + row * length, y + row * length, std::min(step, end - row));
  }
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::kernels::cpu {

HWY_EXPORT(RunFixedPoint);

int64_t CountUnits(const FixedPointSoftmax& op) { return SoftmaxLayout(op.lines).blocks(); }

void Run(const FixedPointSoftmax& op, const Operands& operands, Units units) {
  HWY_DYNAMIC_DISPATCH(RunFixedPoint)(op, operands, units);
}

}  // namespace opserve::kernels::cpu
#endif
