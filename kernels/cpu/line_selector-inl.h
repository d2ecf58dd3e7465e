// Selection along lines. A line is not sorted: one pass finds a floor that few elements are above,
// and a second collects those. The floor is just under the k-th best of the peaks of interleaved
// groups; with twice k groups, few of the k best share one.
#if defined(OPSERVE_KERNELS_CPU_LINE_SELECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_LINE_SELECTOR_INL_H
#undef OPSERVE_KERNELS_CPU_LINE_SELECTOR_INL_H
#else
#define OPSERVE_KERNELS_CPU_LINE_SELECTOR_INL_H
#endif

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <utility>

#include "kernels/arithmetic.h"
#include "kernels/cpu/line_passes-inl.h"
#include "kernels/cpu/ranking-inl.h"
#include "kernels/cpu/scalar-inl.h"
#include "kernels/cpu/word_transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

class LineSelector {
 public:
  explicit LineSelector(const Selection& op)
      : op_(op),
        length_(op.lines.length),
        words_(DivideUp(length_, kWord)),
        groups_(RoundUp(2 * op.k, kLanes)),
        capacity_(std::min(length_, 2 * groups_)),
        sign_(op.largest ? 0.0f : -0.0f),
        ranking_(capacity_),
        leaders_(op.k) {}

  // Whether Select does better with kLanes lines than with fewer.
  static bool Batches(const Selection& op) {
    return op.k > 1 && op.k <= 16 && op.lines.length >= 2 * RoundUp(2 * op.k, kLanes) &&
           op.lines.length <= 2048;
  }

  // Writes k values and positions for each line. Every pointer needs kSlack after its data.
  void Select(View x, int64_t lines, float* values, int32_t* positions) {
    const int64_t k = op_.k;
    for (int64_t first = 0, count = 0; first < lines; first += count) {
      const View batch = {x.data + first * x.pitch, x.pitch};
      count = Batches(op_) && 2 * (lines - first) > kLanes ? std::min(kLanes, lines - first) : 1;
      if (count > 1) {
        SelectBatch(batch, count, values + first * k, positions + first * k);
      } else {
        SelectOne(batch.data, values + first * k, positions + first * k);
      }
      if (NeedsSums(op_)) Normalize(batch, count, values + first * k);
    }
  }

 private:
  HWY_INLINE void SelectOne(const float* x, float* values, int32_t* positions) {
    if (op_.k == 1 && op_.largest) {
      *positions = Argmax(x, length_);
      *values = x[*positions];
      return;
    }
    ranking_.Sort(Shortlist(x), 0, op_.k);
    const int32_t* const chosen = ranking_.positions();
    for (int64_t i = 0, k = op_.k; i < k; ++i) values[i] = x[positions[i] = chosen[i]];
  }

  // Choosing among a few peaks, or a few collected elements, is mostly waiting. So here it is done
  // for several lines at once, with one in each lane.
  void SelectBatch(View x, int64_t lines, float* values, int32_t* positions) {
    const int64_t slots = capacity_ + kWord;
    float* const peaks = peaks_.Reserve(lines * groups_);
    float* const entrants = entrants_.Reserve(slots * kLanes);  // [slot][line]
    int32_t* const origins = listed_.Reserve(slots * kLanes);
    for (int64_t line = 0; line < lines; ++line) {
      FindGroupPeaks(x.data + line * x.pitch, length_, sign_, groups_, peaks + line * groups_);
    }
    TransposeWords(peaks, groups_, lines, groups_, entrants, kLanes);
    leaders_.Start(lines);
    leaders_.Offer({entrants, kLanes}, groups_);

    const float* const bounds = leaders_.values() + (op_.k - 1) * kLanes;
    int64_t used = 0;
    for (int64_t line = 0; line < lines; ++line) {
      const float* const row = x.data + line * x.pitch;
      const int64_t count =
          Collect(row, JustUnder(SelectionRank(bounds[line], 0)), words_, std::identity());
      for (; used < count; ++used) Store(op_.largest ? -kInfinity : kNan, entrants + used * kLanes);
      const int32_t* const found = ranking_.positions();
      for (int64_t i = 0; i < count; ++i) {
        entrants[i * kLanes + line] = row[origins[i * kLanes + line] = found[i]];
      }
    }
    leaders_.Start(lines);
    op_.largest ? leaders_.Offer<true>({entrants, kLanes}, used)
                : leaders_.Offer<false>({entrants, kLanes}, used);
    for (int64_t line = 0; line < lines; ++line) {
      for (int64_t at = line; at < op_.k * kLanes; at += kLanes) {
        *values++ = leaders_.values()[at];
        *positions++ = origins[leaders_.positions()[at] * kLanes + line];
      }
    }
  }

  void Normalize(View x, int64_t lines, float* values) {
    const int64_t k = op_.k;
    float* const peaks = peaks_.Reserve(2 * lines * k);
    float* const sums = peaks + lines * k;
    const int64_t ahead = lines > 1 ? lines * x.pitch : std::min<int64_t>(length_, 1 << 14);
    for (int64_t line = 0; line < lines; ++line) {
      const float* const row = x.data + line * x.pitch;
      const float peak = op_.largest ? values[line * k] : row[Argmax(row, length_)];
      std::fill_n(peaks + line * k, k, peak);
      std::fill_n(sums + line * k, k, SumOfTerms(row, length_, peak, op_.beta, ahead));
    }
    for (int64_t i = 0; i < lines * k; i += kLanes) {
      Store(SoftmaxValue(op_, Load(values + i), Load(peaks + i), Load(sums + i)), values + i);
    }
  }

  // Fills the ranking with elements that include the k best, and returns their number.
  HWY_INLINE int64_t Shortlist(const float* x) {
    if (length_ < 2 * groups_) {
      RankAll(x, length_, flip());
      for (int64_t i = 0; i < length_; i += kLanes) {
        hn::StoreU(hn::Iota(kInts, i), kInts, ranking_.positions() + i);
      }
      return length_;
    }
    const bool sparse = words_ >= 8 * op_.k && (words_ - 1) * kLanes >= groups_;
    const int64_t count =
        sparse ? CollectSparse(x) : Collect(x, Floor(x, length_, sign_), words_, std::identity());
    RankCollected(x, count);
    return count;
  }

  // Where most words hold none of the best, their peaks spare them a second pass.
  int64_t CollectSparse(const float* x) {
    const int64_t last = words_ - 1;  // It may be short, so it is always collected from.
    float* const peaks = entrants_.Reserve(last * kLanes);
    const Real sign = sign_;
    for (int64_t word = 0; word < last; ++word) {
      Store(PeaksOfWord(x + word * kWord, sign), peaks + word * kLanes);
    }
    const float floor = Floor(peaks, last * kLanes, 0.0f);
    int32_t* const listed = listed_.Reserve(words_);
    int64_t count = 0;
    for (int64_t word = 0; word < last; ++word) {
      listed[count] = static_cast<int32_t>(word);
      count += hn::AllTrue(kFloats, Load(peaks + word * kLanes) <= floor) ? 0 : 1;
    }
    listed[count] = static_cast<int32_t>(last);
    return Collect(x, floor, count + 1, [=](int64_t i) { return listed[i]; });
  }

  // Under -inf is NaN, which as a floor lets everything pass.
  static HWY_INLINE float JustUnder(int32_t rank) { return RealOfSelectionRank(rank - 1); }

  float Floor(const float* x, int64_t length, Real sign) {
    FindGroupPeaks(x, length, sign, groups_, peaks_.Reserve(groups_));
    RankAll(peaks_.data(), groups_, 0);
    ranking_.Sort(groups_, op_.k - 1, op_.k);
    return JustUnder(ranking_.ranks()[op_.k - 1]);
  }

  // Puts in the ranking the positions of the elements above the floor, and of any NaN, in some
  // words. Whenever it fills up, as it does with ties, all but the k best go and the floor rises.
  template <typename WordAt>
  HWY_INLINE int64_t Collect(const float* x, float floor, int64_t words, const WordAt& word_at) {
    int32_t* const positions = ranking_.positions();
    const int64_t length = length_;
    const int64_t capacity = capacity_;
    const Real sign = sign_;
    int64_t count = 0;
    for (int64_t next = 0; next < words; ++next) {
      if (HWY_UNLIKELY(count > capacity)) {
        floor = RaiseFloor(x, std::exchange(count, op_.k));
        if (op_.largest && std::isnan(floor)) break;
      }
      const int64_t start = word_at(next) * kWord;
      uint64_t hits = Above(x + start, sign, floor);
      if (length - start < kWord) hits &= (uint64_t{1} << (length - start)) - 1;
      const auto take_first = [&] {
        positions[count] = static_cast<int32_t>(start + std::countr_zero(hits));
        count += hits != 0 ? 1 : 0;
        hits &= hits - 1;
      };
      do {  // Most words have few hits, so this way the branch is easy to predict.
        take_first();
        take_first();
      } while (hits != 0);
    }
    return count;
  }

  HWY_NOINLINE float RaiseFloor(const float* x, int64_t count) {
    RankCollected(x, count);
    ranking_.Sort(count, op_.k - 1, op_.k);
    const float worst = x[ranking_.positions()[op_.k - 1]];
    return op_.largest ? worst : -worst;
  }

  int flip() const { return op_.largest ? 0 : -1; }

  HWY_INLINE void RankCollected(const float* x, int64_t count) {
    const int32_t* const positions = ranking_.positions();
    int32_t* const ranks = ranking_.ranks();
    for (int64_t i = 0; i < count; ++i) ranks[i] = SelectionRank(x[positions[i]], flip());
  }

  // Up to a whole number of vectors.
  HWY_INLINE void RankAll(const float* HWY_RESTRICT x, int64_t count, int flip) {
    int32_t* HWY_RESTRICT ranks = ranking_.ranks();
    for (int64_t start = 0; start < count; start += kLanes) {
#pragma GCC unroll 1
      for (int64_t i = 0; i < kLanes; ++i) ranks[start + i] = SelectionRank(x[start + i], flip);
    }
  }

  const Selection& op_;
  int64_t length_;
  int64_t words_;
  int64_t groups_;
  int64_t capacity_;  // Of the ranking, but for one more word.
  float sign_;
  Ranking ranking_;
  Leaders leaders_;
  Scratch<float> peaks_;
  Scratch<float> entrants_;
  Scratch<int32_t> listed_;
};

}  // namespace
}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
