// The bit-exact 8-bit softmax. It stays in bytes where the lines fill vectors of them, and goes
// through the float softmax's tiles elsewhere.
#include <algorithm>
#include <utility>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/softmax_layout.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/fixed_point_softmax.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/byte_softmax-inl.h"
#include "kernels/cpu/softmax_tiles-inl.h"
#include "kernels/cpu/word_transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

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

  static HWY_INLINE Real Add(Real a, Real b) { return AsReal(AddMasses(AsWords(a), AsWords(b))); }

  static HWY_INLINE Tally Accumulate(Tally tally, Real mass) {
    return {Add(tally.sum, mass), tally.lost};
  }

  static HWY_INLINE Divisor NormalizerOf(Real sum) { return Divisor::Of(AsWords(sum)); }

  static HWY_INLINE Real Normalize(Real exp, const Divisor& divisor) {
    return hn::ConvertTo(kFloats, hn::BitCast(kInts, divisor.Steps(AsWords(exp))));
  }
};

// Transposes kRows rows of bytes, by interleaving their two halves log2(kRows) times.
class Riffle {
 public:
  static constexpr int64_t kRows = 2 * kByteLanes;  // So each half is whole vectors.

  explicit Riffle(int64_t row_length) : half_(row_length * kByteLanes), tiles_(4 * half_) {}

  uint8_t* tile() const { return tile_; }  // [row_length][kRows]

  void Fill(const uint8_t* rows) {
    Zip<2>(rows, half_, half_, tile_);
    for (int64_t done = 2; done < kRows; done *= 2, std::swap(tile_, spare_)) {
      Zip<2>(tile_, half_, half_, spare_);
    }
  }

  void Drain(uint8_t* rows) {
    for (int64_t done = 2; done < kRows; done *= 2, std::swap(tile_, spare_)) {
      Deal<2>(tile_, half_, spare_, half_);
    }
    Deal<2>(tile_, half_, rows, half_);
  }

 private:
  int64_t half_;
  Scratch<uint8_t> tiles_;
  uint8_t* tile_ = tiles_.data();
  uint8_t* spare_ = tile_ + 2 * half_;
};

// Covers [begin, end), which has room for a group, with groups of which the last may overlap.
template <typename Visit>
HWY_INLINE void ForEachGroup(int64_t begin, int64_t end, int64_t size, const Visit& visit) {
  for (int64_t i = begin; i < end; i += size) visit(std::min(i, end - size));
}

// Returns false if the lines would not fill vectors of bytes.
bool RunInBytes(const uint32_t* table, const Lines& lines, const Operands& operands, Units units) {
  const int64_t length = lines.length;
  const int64_t inner = lines.inner;
  const int64_t slice = length * inner;
  const auto* x = reinterpret_cast<const uint8_t*>(operands.x.data);
  auto* y = reinterpret_cast<uint8_t*>(operands.y.data);
  const uint8_t flip = operands.x.encoding.type == DataType::kInt8 ? 0x80 : 0;
  const SoftmaxLayout layout(lines);
  const auto [begin, end] = layout.Slices(units);

  if (layout.kind() == SoftmaxLayout::kRows) {
    ByteRows(table, length, flip).Run(x + begin * length, y + begin * length, end - begin);
    return true;
  }

  if (layout.kind() == SoftmaxLayout::kNarrow && length >= Riffle::kRows) {
    ByteRows softmax(table, length, flip);
    Riffle riffle(inner);
    const Scratch<uint8_t> rows(slice);
    const Scratch<uint8_t> results(slice);
    for (int64_t first = begin * slice; first < end * slice; first += slice) {
      ForEachGroup(0, length, Riffle::kRows, [&](int64_t at) HWY_ATTR {
        riffle.Fill(x + first + at * inner);
        for (int64_t row = 0; row < inner; ++row) {
          hwy::CopyBytes<Riffle::kRows>(riffle.tile() + row * Riffle::kRows,
                                        &rows[row * length + at]);
        }
      });
      softmax.Run(rows.data(), results.data(), inner);
      ForEachGroup(0, length, Riffle::kRows, [&](int64_t at) HWY_ATTR {
        for (int64_t row = 0; row < inner; ++row) {
          hwy::CopyBytes<Riffle::kRows>(&results[row * length + at],
                                        riffle.tile() + row * Riffle::kRows);
        }
        riffle.Drain(y + first + at * inner);
      });
    }
    return true;
  }

#if HWY_TARGET != HWY_SCALAR
  if (layout.kind() == SoftmaxLayout::kSlices && end - begin >= Riffle::kRows) {
    const ByteColumns softmax(table, length, flip);
    Riffle riffle(slice);
    ForEachGroup(begin, end, Riffle::kRows, [&](int64_t at) HWY_ATTR {
      riffle.Fill(x + at * slice);
      const int64_t width = inner * Riffle::kRows;
      for (int64_t i = 0; i < width; i += kByteLanes) {
        softmax.Run(riffle.tile() + i, riffle.tile() + i, width);
      }
      riffle.Drain(y + at * slice);
    });
    return true;
  }

  if (layout.kind() == SoftmaxLayout::kColumns && layout.narrowest() >= kByteLanes &&
      length <= ByteColumns::kLongest) {
    const ByteColumns softmax(table, length, flip);
    for (int64_t unit = units.begin; unit < units.end; ++unit) {
      const SoftmaxLayout::Block block = layout[unit];
      ForEachGroup(block.first, block.first + block.count, kByteLanes,
                   [&](int64_t at) HWY_ATTR { softmax.Run(x + at, y + at, inner); });
    }
    return true;
  }
#endif
  return false;
}

}  // namespace

void RunFixedPoint(const FixedPointSoftmax& op, const Operands& operands, Units units) {
  const auto* table = reinterpret_cast<const uint32_t*>(op.exp->data());
  if (RunInBytes(table, op.lines, operands, units)) return;
  const DataType type = operands.x.encoding.type;
  const Operands in_steps = {{{type}, operands.x.data},
                             {{type, 1, operands.y.encoding.zero_point}, operands.y.data}};
  TileSoftmax(FixedPointMath{table}, op.lines, in_steps).Run(units);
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
