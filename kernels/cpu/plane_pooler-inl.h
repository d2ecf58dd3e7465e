// roi_pool along the rows of each plane, with no window. It fills the lanes better where bins are
// wide or channels few.
#if defined(OPSERVE_KERNELS_CPU_PLANE_POOLER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_PLANE_POOLER_INL_H
#undef OPSERVE_KERNELS_CPU_PLANE_POOLER_INL_H
#else
#define OPSERVE_KERNELS_CPU_PLANE_POOLER_INL_H
#endif

#include <algorithm>
#include <span>

#include "kernels/arithmetic.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/map_window-inl.h"
#include "kernels/cpu/real-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

class PlanePooler {
 public:
  PlanePooler(const Pooling& op, const Operands& operands)
      : op_(op), operands_(operands), view_(operands.x, op.images * op.channels * op.cells()) {}

  bool BeatsAWindow(std::span<const int64_t> boxes, int64_t channels) const {
    if (op_.cells() == 0) return true;  // There is only 0 to write, whatever the operator.
    if (op_.weighted() || (op_.channels_last && op_.channels > 1)) return false;
    double cells = 0;  // Neighbouring bins share about one row or column.
    double vectors = 0;
    for (const int64_t box : boxes) {
      const auto rows =
          static_cast<double>(WindowSide::CellsOf(op_, RowsOf(op_, box)).size() + op_.pooled_h);
      const int64_t columns = WindowSide::CellsOf(op_, ColumnsOf(op_, box)).size();
      const int64_t loads = columns / kLanes + op_.pooled_w;
      cells += rows * static_cast<double>(columns + op_.pooled_w);
      vectors += rows * static_cast<double>(loads);
    }
    // Roughly in cycles.
    const auto planes = static_cast<double>(channels);
    const auto bins = static_cast<double>(std::ssize(boxes) * op_.bins_per_box());
    const double decoded = IsPlain(operands_.x) ? 0 : cells;
    const double copied = std::min(cells, static_cast<double>(op_.cells()));
    return planes * (2 * vectors + 12 * bins + decoded / 8) <
           1.5 * cells * static_cast<double>(DivideUp(channels, kLanes)) + planes * copied / 2;
  }

  void Pool(int64_t box, int64_t channel) {
    const int64_t bins = op_.bins_per_box();
    const CellRange all = WindowSide::CellsOf(op_, ColumnsOf(op_, box));
    const int64_t first = (op_.Image(box) * op_.channels + channel) * op_.cells() + all.begin;
    float* to = pooled_.Reserve(bins);
    for (const CellRange rows : RowsOf(op_, box)) {
      if (rows.size() == 0 || all.size() == 0) {
        to = std::fill_n(to, op_.pooled_w, 0.0f);
        continue;
      }
      const View x = view_(first + rows.begin * op_.width, all.size(), rows.size(), op_.width);
      for (const CellRange columns : ColumnsOf(op_, box)) {
        const View bin = {x.data + (columns.begin - all.begin), x.pitch};
        *to++ = columns.size() == 0 ? 0 : Maximum(bin, rows.size(), columns.size());
      }
    }
    Encode(pooled_.data(), {(box * op_.channels + channel) * bins, bins}, operands_.y);
  }

 private:
  static HWY_INLINE float Maximum(View x, int64_t rows, int64_t columns) {
    const int64_t whole = (columns - 1) / kLanes * kLanes;
    const Floats lowest = hn::Set(kFloats, -kLargestFinite);
    Floats body = lowest;
    Floats edge = lowest;
    for (int64_t row = 0; row < rows; ++row) {
      const float* cells = x.data + row * x.pitch;
      for (int64_t i = 0; i < whole; i += kLanes) body = Larger(Load(cells + i).lanes, body);
      edge = Larger(Load(cells + whole).lanes, edge);
    }
    const float best =
        MaxOfLanes(Max(body, Where(hn::FirstN(kFloats, columns - whole), edge, lowest)));
    // Of two zeros, the first wins.
    for (const float* cells = x.data; best == 0; cells += x.pitch) {
      const float* zero = std::find(cells, cells + columns, 0.0f);
      if (zero != cells + columns) return *zero;
    }
    return best;
  }

  const Pooling& op_;
  const Operands& operands_;
  Viewer view_;
  Scratch<float> pooled_;
};

}  // namespace
}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
