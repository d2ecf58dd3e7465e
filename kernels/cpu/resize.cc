// resize, alone and with argmax over channels. A unit is a row of the result. The two rows of the
// map that it lies between are stretched across once, and serve all the rows between them.
#include "kernels/cpu/resize.h"

#include <algorithm>

#include "kernels/arithmetic.h"
#include "kernels/cpu/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/resize.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/stretcher-inl.h"
#include "kernels/cpu/word_transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

// The most values in a stretched row, so that two stay in the L1 cache.
constexpr int64_t kStripValues = 4096;

// Pixels for each strip, if each has so many values: a whole number of `granule`.
int64_t StripWidth(const Pooling& op, int64_t values, int64_t granule) {
  const int64_t strips = DivideUp(std::max(op.pooled_w, op.width / 16) * values, kStripValues);
  return RoundUp(DivideUp(op.pooled_w, strips), granule);
}

// A row of the result, between two rows that are numbered through all planes.
struct Between {
  const float* upper;
  const float* lower;
  float upper_weight;
  float lower_weight;

  HWY_INLINE Floats At(int64_t i) const {
    return Blend(Load(upper + i), upper_weight, Load(lower + i), lower_weight);
  }
};

// Calls `use` with each unit and its Between. `plane_of` gives the map's plane for the result's.
template <typename PlaneOf, typename Fill, typename Use>
HWY_INLINE void ForEachRow(const Pooling& op, Units units, int64_t size, const PlaneOf& plane_of,
                           const Fill& fill, const Use& use) {
  RowPair rows(size);
  const Tap* const all_taps = &op.bins->taps[op.Rows(0)->begin];
  for (int64_t unit = units.begin; unit < units.end;) {
    const int64_t top = plane_of(unit / op.pooled_h) * op.height;
    for (int64_t row = unit % op.pooled_h; row < op.pooled_h && unit < units.end; ++row, ++unit) {
      const Tap* taps = all_taps + 2 * row;
      use(unit, Between{rows.Get(top + taps[0].cell, fill), rows.Get(top + taps[1].cell, fill),
                        taps[0].weight, taps[1].weight});
    }
  }
}

template <int kVectors>
HWY_INLINE void BestChannels(const Between& row, int64_t first, int64_t channels, int64_t pitch,
                             int32_t* to) {
  Entry best[kVectors];
  for (int v = 0; v < kVectors; ++v) best[v] = EntryAt(row.At(first + v * kLanes), 0);
  for (int64_t channel = 1; channel < channels; ++channel) {
    for (int v = 0; v < kVectors; ++v) {
      best[v].YieldTo(EntryAt(row.At(channel * pitch + first + v * kLanes), channel));
    }
  }
  for (int v = 0; v < kVectors; ++v) hn::StoreU(best[v].position, kInts, to + first + v * kLanes);
}

}  // namespace

void RunResize(const Pooling& op, const Operands& operands, Units units) {
  const int64_t depth = op.channels_last ? op.channels : 1;
  const int64_t planes = op.channels / depth;
  const int64_t strip = StripWidth(op, depth, 1);
  Viewer view(operands.x, op.images * op.channels * op.cells());
  for (int64_t pixel = 0; pixel < op.pooled_w; pixel += strip) {
    const Stretcher stretch(op, pixel, std::min(strip, op.pooled_w - pixel), depth);
    const int64_t size = stretch.size();
    const int64_t pitch = op.pooled_w * depth;
    // Short rows are encoded many at a time.
    const int64_t batch = std::max<int64_t>(1024 / size, 1);
    const bool direct = IsPlain(operands.y) && size >= 4 * kLanes;
    const Scratch<float> tile(direct ? 0 : batch * size);
    int64_t waiting = 0;
    ForEachRow(
        op, units, size,
        [&](int64_t plane) { return op.Image(plane / planes) * planes + plane % planes; },
        [&](int64_t row, float* to) HWY_ATTR {
          stretch(view(row * op.width * depth + stretch.first(), stretch.span()).data, to);
        },
        [&](int64_t unit, const Between row) HWY_ATTR {
          if (direct) {
            float* to = reinterpret_cast<float*>(operands.y.data) + unit * pitch + pixel * depth;
            for (int64_t i = 0; i < size - kLanes; i += kLanes) Store(row.At(i), to + i);
            return Store(row.At(size - kLanes), to + size - kLanes);
          }
          float* to = tile.data() + waiting * size;
          for (int64_t i = 0; i < size; i += kLanes) Store(row.At(i), to + i);
          if (++waiting < batch && unit + 1 < units.end) return;
          const int64_t first = (unit + 1 - waiting) * pitch + pixel * depth;
          Encode(tile.data(), {first, size, std::exchange(waiting, 0), pitch, size}, operands.y);
        });
  }
}

void RunResizeArgmax(const Pooling& op, const Operands& operands, Units units) {
  constexpr int kUnroll = 4;
  const int64_t channels = op.channels;
  const int64_t strip = StripWidth(op, channels, kUnroll * kLanes);
  Viewer view(operands.x, op.images * channels * op.cells());
  Scratch<float> unturned;
  const Scratch<int32_t> best(strip);
  for (int64_t pixel = 0; pixel < op.pooled_w; pixel += strip) {
    const int64_t pixels = std::min(strip, op.pooled_w - pixel);
    const int64_t pitch = RoundUp(pixels, kLanes);
    const Stretcher stretch(op, pixel, pixels, 1);
    // As [channel][pixel].
    const auto fill = [&](int64_t row, float* to) HWY_ATTR {
      const int64_t span = stretch.span();
      View planes;
      if (op.channels_last) {
        const View cells = view((row * op.width + stretch.first()) * channels, span * channels);
        TransposeWords(cells.data, channels, span, channels, unturned.Reserve(span * channels),
                       span);
        planes = {unturned.data(), span};
      } else {
        const int64_t top = row / op.height * channels * op.height + row % op.height;
        planes = view(top * op.width + stretch.first(), span, channels, op.cells());
      }
      for (int64_t c = 0; c < channels; ++c)
        stretch(planes.data + c * planes.pitch, to + c * pitch);
    };
    ForEachRow(
        op, units, channels * pitch, [&](int64_t box) { return op.Image(box); }, fill,
        [&](int64_t unit, const Between row) HWY_ATTR {
          int64_t i = 0;
          for (; i + kUnroll * kLanes <= pitch; i += kUnroll * kLanes) {
            BestChannels<kUnroll>(row, i, channels, pitch, best.data());
          }
          for (; i < pitch; i += kLanes) BestChannels<1>(row, i, channels, pitch, best.data());
          StorePositions(best.data(), {unit * op.pooled_w + pixel, pixels}, operands.indices);
        });
  }
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::kernels::cpu {

HWY_EXPORT(RunResize);
HWY_EXPORT(RunResizeArgmax);

int64_t CountResizeUnits(const Pooling& op) {
  return op.boxes * (op.channels_last ? 1 : op.channels) * op.pooled_h;
}

void Resize(const Pooling& op, const Operands& operands, Units units) {
  HWY_DYNAMIC_DISPATCH(RunResize)(op, operands, units);
}

int64_t CountUnits(const ResizeArgmax& op) { return op.resize.boxes * op.resize.pooled_h; }

void Run(const ResizeArgmax& op, const Operands& operands, Units units) {
  HWY_DYNAMIC_DISPATCH(RunResizeArgmax)(op.resize, operands, units);
}

}  // namespace opserve::kernels::cpu
#endif
