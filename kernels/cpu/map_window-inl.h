// The cells of a map that some boxes cover, in a block of channels, as channels-last floats.
#if defined(OPSERVE_KERNELS_CPU_MAP_WINDOW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_MAP_WINDOW_INL_H
#undef OPSERVE_KERNELS_CPU_MAP_WINDOW_INL_H
#else
#define OPSERVE_KERNELS_CPU_MAP_WINDOW_INL_H
#endif

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "kernels/cpu/scratch.h"
#include "kernels/cpu/word_transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE std::span<const CellRange> RowsOf(const Pooling& op, int64_t box) {
  return {op.Rows(box), static_cast<size_t>(op.pooled_h)};
}

HWY_INLINE std::span<const CellRange> ColumnsOf(const Pooling& op, int64_t box) {
  return {op.Columns(box), static_cast<size_t>(op.pooled_w)};
}

// The rows, or the columns, that some bins read. A window holds them with no gaps between.
class WindowSide {
 public:
  // Gaps of less than `gap` cells are cheaper to copy than to skip.
  WindowSide(int64_t cells, int32_t gap) : cells_(cells), gap_(gap) {}

  // `bins_of` gives a box's bins along this side.
  template <typename BinsOf>
  void Cover(const Pooling& op, std::span<const int64_t> boxes, const BinsOf& bins_of) {
    // So many bins outweigh the cells that they may leave out.
    const bool many =
        boxes.size() * bins_of(boxes.front()).size() >= 16 * static_cast<size_t>(cells_);
    CellRange all = {0, many ? static_cast<int32_t>(cells_) : 0};
    if (!many) {
      for (const int64_t box : boxes) all = Hull(all, CellsOf(op, bins_of(box)));
    }
    int32_t* const places = places_.Reserve(cells_);
    const bool sparse = op.weighted() && !many;
    std::fill(places + all.begin, places + all.end, sparse ? 0 : 1);
    for (const Tap* const taps = op.bins->taps.data();
         const int64_t box : boxes.first(sparse ? boxes.size() : 0)) {
      const std::span<const CellRange> bins = bins_of(box);
      for (int32_t i = bins.front().begin; i < bins.back().end; ++i) places[taps[i].cell] = 1;
    }

    runs_.clear();
    size_ = 0;
    for (int32_t cell = all.begin; cell < all.end; ++cell) {
      if (places[cell] == 0) continue;
      if (runs_.empty() || cell - runs_.back().end >= gap_) runs_.push_back({cell, cell});
      size_ += cell + 1 - std::exchange(runs_.back().end, cell + 1);
      places[cell] = size_ - 1;
    }
  }

  // From the first cell that any of the bins reads to the last.
  static CellRange CellsOf(const Pooling& op, std::span<const CellRange> bins) {
    if (!op.weighted()) return {bins.front().begin, bins.back().end};
    CellRange all;
    for (const CellRange bin : bins) {
      if (bin.size() == 0) continue;
      all = Hull(all, {op.bins->taps[bin.begin].cell, op.bins->taps[bin.end - 1].cell + 1});
    }
    return all;
  }

  std::span<const CellRange> runs() const { return runs_; }
  int64_t size() const { return size_; }
  const int32_t* places() const { return places_.data(); }  // In the window, of the map's cells.

 private:
  static CellRange Hull(CellRange a, CellRange b) {
    if (a.size() == 0 || b.size() == 0) return a.size() == 0 ? b : a;
    return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
  }

  int64_t cells_;
  int32_t gap_;
  Scratch<int32_t> places_;
  std::vector<CellRange> runs_;
  int32_t size_ = 0;
};

class MapWindow {
 public:
  MapWindow(const Pooling& op, const Source& x)
      : op_(op),
        x_(x),
        view_(x, op.images * op.channels * op.cells()),
        rows_(op.height, 1),
        columns_(op.width, op.channels_last ? 1 : 16) {}

  // The boxes are of one image.
  void Cover(std::span<const int64_t> boxes) {
    image_ = op_.Image(boxes.front());
    rows_.Cover(op_, boxes, [&](int64_t box) { return RowsOf(op_, box); });
    columns_.Cover(op_, boxes, [&](int64_t box) { return ColumnsOf(op_, box); });
  }

  void Load(int64_t first_channel, int64_t channels) {
    // With an odd number of cells in a row, a column is spread over the cache's sets.
    row_pitch_ = (columns_.size() | 1) * channels;
    float* to = cells_.Reserve(rows_.size() * row_pitch_);
    for (const CellRange rows : rows_.runs()) {
      for (int64_t row = rows.begin; row < rows.end; ++row, to += row_pitch_) {
        for (const CellRange run : columns_.runs()) {
          LoadRun(row * op_.width + run.begin, run.size(), first_channel, channels,
                  to + columns_.places()[run.begin] * channels);
        }
      }
    }
  }

  const WindowSide& rows() const { return rows_; }
  const WindowSide& columns() const { return columns_; }
  const float* data() const { return cells_.data(); }
  int64_t row_pitch() const { return row_pitch_; }

 private:
  void LoadRun(int64_t cell, int64_t count, int64_t first_channel, int64_t channels, float* to) {
    if (op_.channels_last) {
      const int64_t first = (image_ * op_.cells() + cell) * op_.channels + first_channel;
      return Decode(x_, {first, channels, count, op_.channels, channels}, to);
    }
    const int64_t first = (image_ * op_.channels + first_channel) * op_.cells() + cell;
    const View planes = view_(first, count, channels, op_.cells());
    TransposeWords(planes.data, planes.pitch, channels, count, to, channels);
  }

  const Pooling& op_;
  const Source& x_;
  Viewer view_;
  WindowSide rows_;
  WindowSide columns_;
  int64_t image_ = 0;
  int64_t row_pitch_ = 0;
  Scratch<float> cells_;  // [row][column][channel]
};

}  // namespace
}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
