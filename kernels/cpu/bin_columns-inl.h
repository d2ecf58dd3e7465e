// The inner loops of roi_pool and roi_align, vectorized across channels. They take a column of bins
// at a time, since those share their width, and unroll it if it is small.
#if defined(OPSERVE_KERNELS_CPU_BIN_COLUMNS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_BIN_COLUMNS_INL_H
#undef OPSERVE_KERNELS_CPU_BIN_COLUMNS_INL_H
#else
#define OPSERVE_KERNELS_CPU_BIN_COLUMNS_INL_H
#endif

#include <algorithm>
#include <span>

#include "kernels/cpu/map_window-inl.h"
#include "kernels/cpu/real-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

// A cell's channels are in `kVectors` vectors of tag D. Spare lanes run into the next cell.
template <typename D, int kVectors>
class BinColumns {
 public:
  static constexpr int64_t kWidth = hn::MaxLanes(D());
  static constexpr int64_t kPitch = kVectors * kWidth;  // Of bins, in the result.

  BinColumns(const Pooling& op, const MapWindow& window, int64_t channels)
      : taps_(op.bins->taps.data()),
        cells_(window.data()),
        row_places_(window.rows().places()),
        column_places_(window.columns().places()),
        row_pitch_(window.row_pitch()),
        cell_pitch_(channels),
        step_(op.pooled_w * kPitch) {}

  // Writes [row][column][kPitch].
  template <bool kWeighted>
  HWY_NOINLINE void Pool(std::span<const CellRange> rows, std::span<const CellRange> columns,
                         float* to) const {
    const BinColumns self = *this;  // Stores cannot change a copy.
    for (const CellRange column : columns) {
      self.Unrolled<kWeighted>(rows, column, to);
      to += kPitch;
    }
  }

 private:
  static constexpr int kMostUnrolled = 6;
  static constexpr int kAnyWidth = -1;
  static constexpr int32_t kTermsInOneSum = 256;  // A longer float32 sum would drift.

  struct Cell {
    HWY_INLINE Cell() {}  // An implicit one would not be compiled for the SIMD target.

    static HWY_INLINE Cell All(float value) {
      Cell cell;
      for (auto& lanes : cell.lanes) lanes = hn::Set(D(), value);
      return cell;
    }

    static HWY_INLINE Cell Load(const float* from) {
      Cell cell;
      for (int v = 0; v < kVectors; ++v) cell.lanes[v] = hn::LoadU(D(), from + v * kWidth);
      return cell;
    }

    HWY_INLINE void Store(float* to) const {
      for (int v = 0; v < kVectors; ++v) hn::Store(lanes[v], D(), to + v * kWidth);
    }

    HWY_INLINE void Raise(const Cell& later) {
      for (int v = 0; v < kVectors; ++v) lanes[v] = Larger(later.lanes[v], lanes[v]);
    }

    HWY_INLINE void Scale(float weight) {
      for (auto& each : lanes) each = hn::Mul(each, hn::Set(D(), weight));
    }

    HWY_INLINE void Add(const Cell& other, float weight) {
      for (int v = 0; v < kVectors; ++v) {
        lanes[v] = hn::MulAdd(other.lanes[v], hn::Set(D(), weight), lanes[v]);
      }
    }

    hn::Vec<D> lanes[kVectors];
  };

  template <bool kWeighted, int kCount = 0>
  HWY_INLINE void Unrolled(std::span<const CellRange> rows, CellRange column, float* to) const {
    if constexpr (kCount > kMostUnrolled) {
      for (const CellRange row : rows) {
        (kWeighted ? LongSum(row, column) : Maximum<kAnyWidth>(row, column)).Store(to);
        to += step_;
      }
    } else if (column.size() != kCount) {
      Unrolled<kWeighted, kCount + 1>(rows, column, to);
    } else if constexpr (kCount == 0) {
      for (size_t i = 0; i < rows.size(); ++i) Cell::All(0).Store(to + i * step_);
    } else if constexpr (kWeighted) {
      Sums<kCount>(rows, column, to);
    } else {
      for (const CellRange row : rows) {
        Maximum<kCount>(row, column).Store(to);
        to += step_;
      }
    }
  }

  // In torchvision's order, so that the first of two zeros wins.
  template <int kCount>
  HWY_INLINE Cell Maximum(CellRange rows, CellRange columns) const {
    if (rows.size() == 0) return Cell::All(0);
    const int32_t count = kCount == kAnyWidth ? columns.size() : kCount;
    const float* row =
        cells_ + row_places_[rows.begin] * row_pitch_ + column_places_[columns.begin] * cell_pitch_;
    Cell best = Cell::All(-kLargestFinite);
    for (int32_t left = rows.size(); left > 0; --left, row += row_pitch_) {
      Cell peak = Cell::All(-kLargestFinite);  // Rows do not wait for each other.
      for (int32_t i = 0; i < count; ++i) peak.Raise(Cell::Load(row + i * cell_pitch_));
      best.Raise(peak);
    }
    return best;
  }

  template <int kCount>
  HWY_INLINE void Sums(std::span<const CellRange> bins, CellRange columns, float* to) const {
    const float* cells[kCount];
    float weights[kCount];
    for (int i = 0; i < kCount; ++i) {
      cells[i] = cells_ + column_places_[taps_[columns.begin + i].cell] * cell_pitch_;
      weights[i] = taps_[columns.begin + i].weight;
    }
    for (const CellRange rows : bins) {
      Cell sum = Cell::All(0);
      if (HWY_UNLIKELY(rows.size() > kTermsInOneSum)) {
        sum = LongSum(rows, columns);
      } else {
        for (const Tap& row : std::span(taps_ + rows.begin, rows.size())) {
          const int64_t offset = row_places_[row.cell] * row_pitch_;
          Cell across = Cell::Load(cells[0] + offset);
          across.Scale(weights[0]);
          for (int i = 1; i < kCount; ++i) across.Add(Cell::Load(cells[i] + offset), weights[i]);
          sum.Add(across, row.weight);
        }
      }
      sum.Store(to);
      to += step_;
    }
  }

  HWY_INLINE Cell LongSum(CellRange rows, CellRange columns) const {
    Cell total = Cell::All(0);
    Cell sum = Cell::All(0);
    int32_t terms = 0;
    for (const Tap& row : std::span(taps_ + rows.begin, rows.size())) {
      const float* cells = cells_ + row_places_[row.cell] * row_pitch_;
      for (int32_t first = columns.begin; first < columns.end; first += kTermsInOneSum) {
        Cell across = Cell::All(0);
        for (const Tap& tap :
             std::span(taps_ + first, std::min(kTermsInOneSum, columns.end - first))) {
          across.Add(Cell::Load(cells + column_places_[tap.cell] * cell_pitch_), tap.weight);
        }
        sum.Add(across, row.weight);
        if (++terms % kTermsInOneSum == 0) total.Add(std::exchange(sum, Cell::All(0)), 1);
      }
    }
    total.Add(sum, 1);
    return total;
  }

  const Tap* taps_;
  const float* cells_;
  const int32_t* row_places_;
  const int32_t* column_places_;
  int64_t row_pitch_;
  int64_t cell_pitch_;
  int64_t step_;
};

}  // namespace
}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
