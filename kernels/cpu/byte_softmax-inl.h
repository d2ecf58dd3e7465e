// The 8-bit softmax of lines that stay in bytes, four times as many to a vector as floats would be.
// `table` is the ExpTable, and `flip` is 0x80 for INT8, which turns it into UINT8 and back.
#if defined(OPSERVE_KERNELS_CPU_BYTE_SOFTMAX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_BYTE_SOFTMAX_INL_H
#undef OPSERVE_KERNELS_CPU_BYTE_SOFTMAX_INL_H
#else
#define OPSERVE_KERNELS_CPU_BYTE_SOFTMAX_INL_H
#endif

#include <algorithm>

#include "kernels/cpu/fixed_point-inl.h"
#include "kernels/cpu/scratch.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {

// From where all entries are under `least`.
HWY_INLINE int CountFrom(const uint32_t* table, uint32_t least) {
  int count = 0;
  for (int i = 0; i < 256; ++i) count = std::max(count, table[i] >= least ? i + 1 : 0);
  return count;
}

// One byte of each entry plus `rounding`.
HWY_INLINE ByteTable PlaneOf(const uint32_t* table, uint32_t rounding, int shift) {
  ByteTable plane;
  for (int i = 0; i < 256; ++i) plane.entries[i] = (table[i] + rounding) >> shift;
  plane.used = CountFrom(table, (1U << shift) - rounding);
  return plane;
}

// Adds up the masses of a row of at least kByteLanes.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
class Masses {
 public:
  explicit Masses(const uint32_t* table)
      : planes_{PlaneOf(table, 2048, 12), PlaneOf(table, 2048, 20), PlaneOf(table, 2048, 28)} {}

  uint64_t Sum(const uint8_t* x, int64_t length, uint8_t peak) const {
    constexpr hn::ScalableTag<uint64_t> kSums;
    auto low = hn::Zero(kSums), middle = low, high = low;
    const auto add = [&](int64_t at, const auto& keep) INLINED {
      const Bytes distances = hn::Sub(hn::Set(kBytes, peak), hn::LoadU(kBytes, x + at));
      low = hn::Add(low, hn::SumsOf8(keep(planes_[0][distances])));
      middle = hn::Add(middle, hn::SumsOf8(keep(planes_[1][distances])));
      high = hn::Add(high, hn::SumsOf8(keep(planes_[2][distances])));
    };
    const int64_t tail = length - kByteLanes;
    int64_t i = 0;
    for (; i < tail; i += kByteLanes) add(i, [](Bytes all) INLINED { return all; });
    const auto repeated = hn::FirstN(kBytes, i - tail);
    add(tail, [&](Bytes all) INLINED { return hn::IfThenZeroElse(repeated, all); });
    const auto sums = hn::Add(low, hn::ShiftLeft<8>(hn::Add(middle, hn::ShiftLeft<8>(high))));
    return hn::GetLane(hn::SumOfLanes(kSums, sums));
  }

 private:
  ByteTable planes_[3];
};
#else
// Narrower shuffles lose to scalar loads.
class Masses {
 public:
  explicit Masses(const uint32_t* table) {
    for (int i = 0; i < 256; ++i) rising_[i] = rising_[i + 256] = (table[255 - i] + 2048) >> 12;
  }

  uint64_t Sum(const uint8_t* x, int64_t length, uint8_t peak) const {
    // Without volatile, GCC imitates a gather, at twice the cost.
    const volatile uint64_t* const masses = rising_ + 255 - peak;
    uint64_t sums[4] = {};
    int64_t i = 0;
    for (; i + 4 <= length; i += 4) {
      for (int j = 0; j < 4; ++j) sums[j] += masses[x[i + j]];
    }
    for (; i < length; ++i) sums[0] += masses[x[i]];
    return sums[0] + sums[1] + sums[2] + sums[3];
  }

 private:
  uint64_t rising_[512];  // Twice over, since distances are modulo 256.
};
#endif

// Rows of at least kByteLanes. Each gets a table of its results. A row's tail is the whole vector
// that ends with it.
class ByteRows {
 public:
  ByteRows(const uint32_t* table, int64_t length, uint8_t flip)
      : masses_(table), table_(table), tail_(length - kByteLanes), flip_(flip) {
    // The sum is at least 1, so smaller exponentials always round to 0.
    results_.used = CountFrom(table, (1 << 22) - 2);
    std::fill_n(results_.entries, 256, 0);
  }

  // `y` may not be `x`.
  void Run(const uint8_t* x, uint8_t* y, int64_t rows) {
    const int64_t length = tail_ + kByteLanes;
    const int64_t step = std::clamp<int64_t>(16384 / length, 1, kLanes);  // For the L1 cache.
    for (int64_t row = 0; row < rows; row += step) {
      RunGroup(x + row * length, y + row * length, std::min(step, rows - row));
    }
  }

 private:
  // Up to kLanes rows, whose divisors share a vector.
  void RunGroup(const uint8_t* x, uint8_t* y, int64_t rows) {
    const int64_t length = tail_ + kByteLanes;
    uint8_t peaks[kLanes];
    uint32_t sums[kLanes];
    std::fill_n(sums, kLanes, kFullSum);
    for (int64_t row = 0; row < rows; ++row) peaks[row] = Peak(x + row * length);
    for (int64_t row = 0; row < rows; ++row) {
      sums[row] = std::min<uint64_t>(masses_.Sum(x + row * length, length, peaks[row]), kFullSum);
    }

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

  void Divide(const uint8_t* x, uint8_t* HWY_RESTRICT y, uint8_t peak, const Divisor& divisor) {
    for (int i = 0; i < results_.used; i += kLanes) {
      constexpr hn::Rebind<uint8_t, hn::ScalableTag<uint32_t>> kEntries;
      const auto steps = hn::BitCast(kInts, divisor.Steps(hn::LoadU(kWords, table_ + i)));
      hn::StoreU(hn::DemoteTo(kEntries, steps), kEntries, results_.entries + i);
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

  ByteTable results_;
  Masses masses_;
  const uint32_t* table_;
  int64_t tail_;
  uint8_t flip_;
};

#if HWY_TARGET != HWY_SCALAR
// Lines that lie side by side, one to a lane. An exponential is looked up as its four bytes.
class ByteColumns {
 public:
  static constexpr int64_t kLongest = 1 << 16;  // Since each element takes a word of scratch.

  ByteColumns(const uint32_t* table, int64_t length, uint8_t flip)
      : length_(length), flip_(flip), exps_(length * kByteLanes) {
    for (int byte = 0; byte < 4; ++byte) planes_[byte] = PlaneOf(table, 0, 8 * byte);
  }

  // kByteLanes columns. `y` may be `x`.
  void Run(const uint8_t* x, uint8_t* y, int64_t pitch) const {
    const int64_t length = length_;
    uint32_t* HWY_RESTRICT const exps = exps_.data();
    const Bytes flip = hn::Set(kBytes, flip_);
    Bytes peaks = hn::Zero(kBytes);
    for (int64_t i = 0; i < length; ++i) {
      peaks = hn::Max(peaks, hn::Xor(hn::LoadU(kBytes, x + i * pitch), flip));
    }
    peaks = hn::Xor(peaks, flip);

    Words sums[4] = {Word(0), Word(0), Word(0), Word(0)};
    for (int64_t i = 0; i < length; ++i) {
      __builtin_prefetch(x + i * pitch + 2 * kByteLanes, 0, 2);
      __builtin_prefetch(y + i * pitch, 0, 2);
      Words quarters[4];
      LookUpExps(hn::Sub(peaks, hn::LoadU(kBytes, x + i * pitch)), quarters);
      for (int q = 0; q < 4; ++q) {
        hn::Store(quarters[q], kWords, exps + i * kByteLanes + q * kLanes);
        sums[q] = AddMasses(sums[q], MassOf(quarters[q]));
      }
    }

    const Divisor divisors[4] = {Divisor::Of(sums[0]), Divisor::Of(sums[1]), Divisor::Of(sums[2]),
                                 Divisor::Of(sums[3])};
    HWY_ALIGN static constexpr uint8_t kOrder[16] = {0, 4, 8,  12, 1, 5, 9,  13,
                                                     2, 6, 10, 14, 3, 7, 11, 15};
    for (int64_t i = 0; i < length; ++i) {
      Words packed = Word(0);
#pragma GCC unroll 4
      for (int q = 3; q >= 0; --q) {
        const Words steps = divisors[q].Steps(hn::Load(kWords, exps + i * kByteLanes + q * kLanes));
        packed = hn::Or(hn::ShiftLeft<8>(packed), hn::Min(steps, Word(255)));
      }
      const Bytes ordered =
          hn::TableLookupBytes(hn::BitCast(kBytes, packed), hn::LoadDup128(kBytes, kOrder));
      hn::StoreU(hn::Xor(ordered, flip), kBytes, y + i * pitch);
    }
  }

 private:
  // Quarter q gets the lanes 4q to 4q + 3 of every 16.
  HWY_INLINE void LookUpExps(Bytes distances, Words* quarters) const {
    constexpr hn::ScalableTag<uint16_t> kHalves;
    const Bytes a = planes_[0][distances], b = planes_[1][distances];
    const Bytes c = planes_[2][distances], d = planes_[3][distances];
    const auto low = hn::ZipLower(kHalves, a, b), high = hn::ZipLower(kHalves, c, d);
    const auto later_low = hn::ZipUpper(kHalves, a, b), later_high = hn::ZipUpper(kHalves, c, d);
    quarters[0] = hn::ZipLower(kWords, low, high);
    quarters[1] = hn::ZipUpper(kWords, low, high);
    quarters[2] = hn::ZipLower(kWords, later_low, later_high);
    quarters[3] = hn::ZipUpper(kWords, later_low, later_high);
  }

  ByteTable planes_[4];
  int64_t length_;
  uint8_t flip_;
  Scratch<uint32_t> exps_;
};
#endif

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
