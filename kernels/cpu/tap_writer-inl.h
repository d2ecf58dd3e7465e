// The taps of roi_align, for a batch of boxes with one in each lane. Every operation must be
// rounded, so this is not for files in which the compiler may fuse them.
#if defined(OPSERVE_KERNELS_CPU_TAP_WRITER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_TAP_WRITER_INL_H
#undef OPSERVE_KERNELS_CPU_TAP_WRITER_INL_H
#else
#define OPSERVE_KERNELS_CPU_TAP_WRITER_INL_H
#endif

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "kernels/cpu/packer-inl.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/word_transpose-inl.h"
#include "kernels/roi_bins.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

// The rows or the columns of a batch. Spare lanes repeat its last box.
struct Side {
  HWY_INLINE Side(const Pooling& op, std::span<const Box> boxes, bool columns)
      : bins(columns ? op.pooled_w : op.pooled_h), cells(columns ? op.width : op.height) {
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      const auto& at = boxes[std::min(lane, std::ssize(boxes) - 1)].coordinates;
      first[lane] = at[columns ? 0 : 1] * op.spatial_scale;
      second[lane] = at[columns ? 2 : 3] * op.spatial_scale;
    }
  }

  int64_t bins;
  int64_t cells;
  float first[kLanes];  // Scaled.
  float second[kLanes];
};

// The CellRanges of a batch, as [bin][begin, end][box]. A vector's spare lanes run into the next
// row, so rows must be written in order.
struct Edges {
  int32_t* begins(int64_t bin) const { return data + 2 * bin * boxes; }
  int32_t* ends(int64_t bin) const { return begins(bin) + boxes; }
  Edges From(int64_t bin) const { return {begins(bin), boxes}; }

  int32_t* data;
  int64_t boxes;
};

// A side as torchvision samples it.
struct Sampling : Side {
  HWY_INLINE Sampling(const Pooling& op, std::span<const Box> boxes, bool columns)
      : Side(op, boxes, columns), ratio(op.sampling_ratio) {
    const float offset = op.aligned ? 0.5f : 0;
    const Real starts = Load(first) - offset;
    const Real extents = (Load(second) - offset) - starts;
    const Real sizes = (op.aligned ? extents : Max(extents, 1.0f)) / static_cast<float>(bins);
    Store(starts, start);
    Store(sizes, bin_size);
    Store(ratio > 0 ? static_cast<float>(ratio) : Max(hn::Ceil(sizes.lanes), 0.0f), per_bin);
  }

  int64_t most_per_bin() const { return static_cast<int64_t>(MaxOfLanes(Load(per_bin))); }

  int64_t ratio;
  float start[kLanes];
  float bin_size[kLanes];
  float per_bin[kLanes];  // Exact, within the limit on samples.
};

// Merges each bin's samples into one tap for each cell, so that kernels' work follows the map and
// not the number of samples.
class TapWriter {
 public:
  explicit TapWriter(std::vector<Tap>& taps) : taps_(taps) {}

  void Write(const std::array<Sampling, 2>& sides, Edges edges) {
    int64_t slots = 0;
    bool fits = true;
    for (const Sampling& side : sides) {
      const int64_t most = side.most_per_bin();
      slots += side.bins * 2 * (most + 1);
      fits &= most <= kMostPerBin && side.cells >= 1 && side.cells <= 1 << 24;
    }
    if (fits && slots <= kMostSlots) return WriteInLanes(sides, slots, edges);
    for (int64_t lane = 0; lane < edges.boxes; ++lane) {
      for (int64_t to = 0; const Sampling& side : sides) {
        for (int64_t bin = 0; bin < side.bins; ++bin, ++to) {
          edges.begins(to)[lane] = End();
          WriteBin(side, lane, bin);
          edges.ends(to)[lane] = End();
        }
      }
    }
  }

 private:
  static constexpr int64_t kMostPerBin = 64;
  static constexpr int64_t kMostSlots = 4096;

  // Places for the taps that each box may have. An unused one has no weight.
  struct Slots {
    int32_t* cells;
    int32_t* weights;  // Their bits.
    int64_t count = 0;
  };

  int32_t End() const { return static_cast<int32_t>(taps_.size()); }

  void WriteInLanes(const std::array<Sampling, 2>& sides, int64_t most_slots, Edges edges) {
    const int64_t boxes = edges.boxes;
    const int64_t size = most_slots * kLanes;
    int32_t* const memory = memory_.Reserve(4 * size);
    Slots slots = {memory, memory + size};
    Ints used = hn::Zero(kInts);
    FillSlots(sides[0], slots, used, edges);
    FillSlots(sides[1], slots, used, edges.From(sides[0].bins));

    int32_t firsts[kLanes];
    hn::StoreU(hn::IfThenElseZero(hn::FirstN(kInts, boxes), used), kInts, firsts);
    int64_t total = 0;
    for (int64_t lane = 0; lane < boxes; ++lane) {
      total += std::exchange(firsts[lane], static_cast<int32_t>(End() + total));
    }
    const Ints first = hn::LoadU(kInts, firsts);
    const int32_t* const end = edges.begins(sides[0].bins + sides[1].bins);
    for (int32_t* row = edges.data; row != end; row += boxes) {
      hn::StoreU(hn::Add(hn::LoadU(kInts, row), first), kInts, row);
    }

    int32_t* const cells = memory + 2 * size;
    int32_t* const weights = memory + 3 * size;
    const int64_t count = slots.count * boxes;
    TransposeWords(slots.cells, kLanes, slots.count, boxes, cells, slots.count);
    TransposeWords(slots.weights, kLanes, slots.count, boxes, weights, slots.count);
    hn::StoreU(hn::Zero(kInts), kInts, weights + count);
    int32_t* to = memory;  // The slots have a spare row, for the last store to run into.
    for (int64_t i = 0; i < count; i += kLanes) {
      const Ints weight = hn::LoadU(kInts, weights + i);
      const Packer pack(hn::Gt(weight, hn::Zero(kInts)));
      hn::StoreInterleaved2(pack(hn::LoadU(kInts, cells + i)), pack(weight), kInts, to);
      to += 2 * pack.count();
    }
    const auto* const packed = reinterpret_cast<const Tap*>(memory);
    taps_.insert(taps_.end(), packed, packed + total);
  }

  // Each lane holds the shares of two neighbouring cells, and sets them aside as its samples pass.
  static HWY_INLINE void FillSlots(const Sampling& side, Slots& slots, Ints& used, Edges edges) {
    const Real size = Load(side.bin_size);
    const Real per_bin = Load(side.per_bin);
    const Real scale = 1.0f / Max(per_bin, 1.0f);
    const auto cells = static_cast<float>(side.cells);
    const int64_t most = std::max<int64_t>(side.most_per_bin(), 1);
    Real offsets[kMostPerBin];  // From a bin's start, in rising order; past its last sample, NaN.
    for (int64_t i = 0; i < most; ++i) {
      const Real rank = static_cast<float>(i);
      const Real sample = Where(size < 0.0f, per_bin - 1.0f - rank, rank);
      offsets[i] = Where(rank < per_bin, (sample + 0.5f) * size / per_bin, kNan);
    }

    const auto set_aside = [&](Real cell, Real share) HWY_ATTR {
      const Ints weight = hn::BitCast(kInts, (share * scale).lanes);
      hn::Store(hn::ConvertTo(kInts, cell.lanes), kInts, slots.cells + slots.count * kLanes);
      hn::Store(weight, kInts, slots.weights + slots.count++ * kLanes);
      used = hn::Sub(used, hn::VecFromMask(kInts, hn::Gt(weight, hn::Zero(kInts))));
    };
    for (int64_t bin = 0; bin < side.bins; ++bin) {
      hn::StoreU(used, kInts, edges.begins(bin));
      const Real start = Load(side.start) + static_cast<float>(bin) * size;
      Real low = 0.0f, lower = 0.0f, upper = 0.0f;
      for (int64_t i = 0; i < most; ++i) {
        const Real at = start + offsets[i];
        const Condition counts = hn::And(at >= -1.0f, at <= cells);
        const Real inside = Where(counts, Clamp(at, 0.0f, cells - 1), low);
        const Real cell = hn::Floor(inside.lanes);
        const Condition stays = cell == low;
        const Condition leaps = cell > low + 1.0f;
        if (i > 0) set_aside(low, Where(stays, 0.0f, lower));
        if (i > 0 && (side.ratio > 0 || !hn::AllFalse(kFloats, hn::And(leaps, upper > 0.0f)))) {
          set_aside(low + 1.0f, Where(leaps, upper, 0.0f));
        }
        const Real fraction = inside - cell;
        lower =
            Where(stays, lower, Where(leaps, 0.0f, upper)) + Where(counts, 1.0f - fraction, 0.0f);
        upper = Where(stays, upper, 0.0f) + fraction;
        low = cell;
      }
      set_aside(low, lower);
      set_aside(low + 1.0f, upper);
      hn::StoreU(used, kInts, edges.ends(bin));
    }
  }

  // The same in float64, which holds any cell's number and does not drift over many samples.
  void WriteBin(const Sampling& side, int64_t lane, int64_t bin) {
    const float start = side.start[lane];
    const float size = side.bin_size[lane];
    const auto per_bin = static_cast<int64_t>(side.per_bin[lane]);
    const int64_t cells = side.cells;
    int64_t low = 0;
    std::array<double, 2> shares = {};  // Of cells `low` and `low + 1`.
    const auto advance = [&] {
      if (shares[0] > 0) {
        taps_.push_back({static_cast<int32_t>(low),
                         static_cast<float>(shares[0] / static_cast<double>(per_bin))});
      }
      shares = {shares[1], 0};
      ++low;
    };
    for (int64_t i = 0; i < per_bin && cells > 0; ++i) {
      const float at = start + static_cast<float>(bin) * size +
                       (static_cast<float>(size < 0 ? per_bin - 1 - i : i) + 0.5f) * size /
                           static_cast<float>(per_bin);
      if (at < -1 || at > static_cast<float>(cells)) continue;
      const double inside = std::clamp<double>(at, 0, static_cast<double>(cells - 1));
      const auto cell = static_cast<int64_t>(inside);
      while (low < cell && shares[0] + shares[1] > 0) advance();
      low = cell;
      shares[0] += 1 - (inside - static_cast<double>(cell));
      shares[1] += inside - static_cast<double>(cell);
    }
    advance();
    advance();
  }

  std::vector<Tap>& taps_;
  Scratch<int32_t> memory_;
};

}  // namespace
}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
