// Selection with one line in each lane, which needs neither branches nor reductions.
#if defined(OPSERVE_KERNELS_CPU_LEADERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_LEADERS_INL_H
#undef OPSERVE_KERNELS_CPU_LEADERS_INL_H
#else
#define OPSERVE_KERNELS_CPU_LEADERS_INL_H
#endif

#include <algorithm>

#include "kernels/arithmetic.h"
#include "kernels/cpu/real-inl.h"
#include "kernels/cpu/scratch.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

// In each lane, an element of that lane's line.
struct Entry {
  HWY_INLINE Entry() {}  // An implicit one would not be compiled for the SIMD target.
  HWY_INLINE Entry(Floats values, Ints positions) : value(values), position(positions) {}

  static HWY_INLINE Entry Load(const float* values, const int32_t* positions) {
    return {hn::LoadU(kFloats, values), hn::LoadU(kInts, positions)};
  }

  HWY_INLINE void Store(float* values, int32_t* positions) const {
    hn::StoreU(value, kFloats, values);
    hn::StoreU(position, kInts, positions);
  }

  static HWY_INLINE Entry Where(Condition condition, const Entry& a, const Entry& b) {
    return {hn::IfThenElse(condition, a.value, b.value),
            hn::IfThenElse(hn::RebindMask(kInts, condition), a.position, b.position)};
  }

  // Strictly, and with NaN as the largest.
  template <bool kLargest = true>
  HWY_INLINE Condition Beats(const Entry& other) const {
    if constexpr (!kLargest) return other.Beats(*this);
    return hn::AndNot(hn::Le(value, other.value), hn::Eq(other.value, other.value));
  }

  template <bool kLargest = true>
  HWY_INLINE void YieldTo(const Entry& later) {
    *this = Where(later.Beats<kLargest>(*this), later, *this);
  }

  // The same unless `later` is NaN, and with less to wait for.
  HWY_INLINE void YieldToNumber(const Entry& later) {
    position = Where(hn::Gt(later.value, value), later, *this).position;
    value = Larger(later.value, value);
  }

  Floats value;
  Ints position;
};

HWY_INLINE Entry EntryAt(Real value, int64_t position) {
  return {value.lanes, hn::Set(kInts, static_cast<int32_t>(position))};
}

// Offers `count` more elements of each lane's line, the first of them at `position`.
// `value(i, v)` is the i-th for best[v].
template <bool kLargest, int kVectors, typename Value>
HWY_INLINE void KeepBest(Entry (&best)[kVectors], int64_t position, int64_t count,
                         const Value& value) {
  const auto offer = [&](Entry(&held)[kVectors], const auto& yield) HWY_ATTR {
    for (int64_t i = 0; i < count; ++i) {
      for (int v = 0; v < kVectors; ++v) yield(v, held[v], EntryAt(value(i, v), position + i));
    }
  };
  if constexpr (kLargest) {  // NaN is rare, and shows in a sum.
    Entry hoped[kVectors];
    Real sums[kVectors];
    for (int v = 0; v < kVectors; ++v) hoped[v] = best[v], sums[v] = 0.0f;
    offer(hoped, [&](int v, Entry& held, const Entry& next) HWY_ATTR {
      held.YieldToNumber(next);
      sums[v] = sums[v] + next.value;
    });
    for (int v = 1; v < kVectors; ++v) sums[0] = sums[0] + sums[v];
    if (HWY_LIKELY(hn::AllFalse(kFloats, IsNan(sums[0])))) {
      for (int v = 0; v < kVectors; ++v) best[v] = hoped[v];
      return;
    }
  }
  offer(best, [](int, Entry& held, const Entry& next) HWY_ATTR { held.YieldTo<kLargest>(next); });
}

// The k best so far in each of some columns, as [place][column].
class Leaders {
 public:
  explicit Leaders(int64_t k) : k_(k) {}

  void Start(int64_t columns) {
    columns_ = columns;
    pitch_ = RoundUp(columns, kLanes);
    seen_ = 0;
    values_.Reserve(k_ * pitch_);
    positions_.Reserve(k_ * pitch_);
  }

  // The next `rows` elements of each column.
  template <bool kLargest = true>
  void Offer(View x, int64_t rows) {
    k_ == 1 ? Replace<kLargest>(x, rows) : Insert<kLargest>(x, rows);
    seen_ += rows;
  }

  int64_t pitch() const { return pitch_; }
  float* values() const { return values_.data(); }
  int32_t* positions() const { return positions_.data(); }

 private:
  template <bool kLargest>
  HWY_INLINE void Replace(View x, int64_t rows) {
    float* const values = values_.data();
    int32_t* const positions = positions_.data();
    const int64_t seen = seen_;
    for (int64_t i = 0, columns = columns_; i < columns; i += kLanes) {
      Entry best[] = {seen == 0 ? EntryAt(Load(x.data + i), 0)
                                : Entry::Load(values + i, positions + i)};
      KeepBest<kLargest>(best, seen, rows, [&](int64_t row, int) HWY_ATTR {
        return Load(x.data + row * x.pitch + i);
      });
      best[0].Store(values + i, positions + i);
    }
  }

  template <bool kLargest>
  HWY_INLINE void Insert(View x, int64_t rows) {
    float* const values = values_.data();
    int32_t* const positions = positions_.data();
    const int64_t pitch = pitch_, k = k_, seen = seen_;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < pitch; i += kLanes) {
        const Entry next = EntryAt(Load(x.data + row * x.pitch + i), seen + row);
        const int64_t end = i + std::min(k, seen + row) * pitch;
        Entry displaced = next;
        for (int64_t at = i; at < end; at += pitch) {
          const Entry held = Entry::Load(values + at, positions + at);
          const Condition beaten = next.Beats<kLargest>(held);
          Entry::Where(beaten, displaced, held).Store(values + at, positions + at);
          displaced = Entry::Where(beaten, held, displaced);
        }
        if (seen + row < k) displaced.Store(values + end, positions + end);
      }
    }
  }

  int64_t k_;
  int64_t columns_ = 0;
  int64_t pitch_ = 0;
  int64_t seen_ = 0;
  Scratch<float> values_;
  Scratch<int32_t> positions_;
};

// As Encode, for indices.
HWY_MAYBE_UNUSED void StorePositions(const int32_t* tile, const Runs& runs,
                                     const IndexTarget& target) {
  const auto store = [&]<typename T>(T* to) HWY_ATTR {
    const bool adjacent = runs.tensor_pitch == runs.length && runs.tile_pitch == runs.length;
    const int64_t length = adjacent ? runs.length * runs.count : runs.length;
    for (int64_t run = 0; run < (adjacent ? 1 : runs.count); ++run) {
      std::copy_n(tile + run * runs.tile_pitch, length, to + runs.first + run * runs.tensor_pitch);
    }
  };
  if (target.type == DataType::kInt64) store(reinterpret_cast<int64_t*>(target.data));
  if (target.type == DataType::kInt32) store(reinterpret_cast<int32_t*>(target.data));
  if (target.type == DataType::kUint8) store(reinterpret_cast<uint8_t*>(target.data));
}

}  // namespace
}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
