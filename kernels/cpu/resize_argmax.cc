// resize and argmax over channels in one. A unit is a row of the result. The two rows of the map
// that it lies between are stretched across once, and serve all the rows between them.
#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/resize_argmax.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/scalar-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

// The most pixels across that are worked on at once, and the most values in a stretched row of
// them.
constexpr int64_t kStrip = 256;
constexpr int64_t kStripValues = 65536;

// Rows of the map, stretched across one strip, as [channel][pixel]. It keeps an even and an odd
// one.
class StretchedRows {
 public:
  StretchedRows(const Pooling& op, const Source& x, int64_t first_pixel, int64_t pixels)
      : op_(op), x_(x), taps_(&op.bins->taps[op.Columns(0)[first_pixel].begin]), pixels_(pixels) {}

  const float* Get(int64_t image, int64_t row) {
    auto& [key, values] = kept_[row % 2];
    if (std::exchange(key, image * op_.height + row) != image * op_.height + row) {
      Stretch(image, row, values);
    }
    return values.data();
  }

 private:
  void Stretch(int64_t image, int64_t row, std::vector<float>& values) {
    const int64_t left = taps_[0].cell;
    const int64_t width = taps_[2 * pixels_ - 1].cell + 1 - left;
    const int64_t cell = row * op_.width + left;
    const int64_t channels = op_.channels;
    const int64_t first = image * channels * op_.cells();
    cells_.resize(channels * width);
    Decode(x_,
           op_.channels_last ? Runs{first + cell * channels, width * channels}
                             : Runs{first + cell, width, channels, op_.cells(), width},
           cells_.data());

    values.resize(channels * pixels_);
    const int64_t cell_stride = op_.channels_last ? channels : 1;
    const int64_t channel_stride = op_.channels_last ? 1 : width;
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
      const Tap low = taps_[2 * pixel];
      const Tap high = taps_[2 * pixel + 1];
      const float* lows = &cells_[(low.cell - left) * cell_stride];
      const float* highs = &cells_[(high.cell - left) * cell_stride];
      for (int64_t c = 0; c < channels; ++c) {
        values[c * pixels_ + pixel] =
            low.weight * lows[c * channel_stride] + high.weight * highs[c * channel_stride];
      }
    }
  }

  struct Row {
    int64_t key = -1;
    std::vector<float> values;
  };

  const Pooling& op_;
  const Source& x_;
  const Tap* taps_;
  int64_t pixels_;
  std::vector<float> cells_;
  std::array<Row, 2> kept_;
};

}  // namespace

void RunResizeArgmax(const Pooling& op, const Operands& operands, Units units) {
  const int64_t strip = std::clamp<int64_t>(kStripValues / op.channels, 1, kStrip);
  for (int64_t first_pixel = 0; first_pixel < op.pooled_w; first_pixel += strip) {
    const int64_t pixels = std::min(strip, op.pooled_w - first_pixel);
    StretchedRows rows(op, operands.x, first_pixel, pixels);
    for (int64_t unit = units.begin; unit < units.end; ++unit) {
      const int64_t box = unit / op.pooled_h;
      const Tap* taps = &op.bins->taps[op.Rows(box)[unit % op.pooled_h].begin];
      const float* upper = rows.Get(op.Image(box), taps[0].cell);
      const float* lower = rows.Get(op.Image(box), taps[1].cell);
      const float upper_weight = taps[0].weight;
      const float lower_weight = taps[1].weight;

      int32_t peaks[kStrip];
      int32_t best[kStrip] = {};
      std::fill_n(peaks, kStrip, kNoRank);
      for (int32_t channel = 0; channel < op.channels;
           ++channel, upper += pixels, lower += pixels) {
        for (int64_t i = 0; i < pixels; ++i) {
          const int32_t rank = SelectionRank(upper_weight * upper[i] + lower_weight * lower[i], 0);
          best[i] = rank > peaks[i] ? channel : best[i];
          peaks[i] = std::max(peaks[i], rank);
        }
      }
      int64_t indices[kStrip];
      std::copy_n(best, pixels, indices);
      StoreIndices(indices, pixels, unit * op.pooled_w + first_pixel, 1, operands.indices);
    }
  }
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::kernels::cpu {

HWY_EXPORT(RunResizeArgmax);

int64_t CountUnits(const ResizeArgmax& op) { return op.resize.boxes * op.resize.pooled_h; }

void Run(const ResizeArgmax& op, const Operands& operands, Units units) {
  HWY_DYNAMIC_DISPATCH(RunResizeArgmax)(op.resize, operands, units);
}

}  // namespace opserve::kernels::cpu
#endif
