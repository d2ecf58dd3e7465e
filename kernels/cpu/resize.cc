// resize, alone and with argmax over channels. A unit is a row of the result. The two rows of the
// map that it lies between are stretched across once, and serve all the rows between them.
#include "kernels/cpu/resize.h"

#include <algorithm>

#include "kernels/arithmetic.h"
#include "kernels/cpu/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/resize.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/leaders-inl.h"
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

// A row of the result, between two rows that have been stretched or are yet to be.
struct Between {
  HWY_INLINE Floats At(int64_t i) const {
    return Blend(Load(upper + i), upper_weight, Load(lower + i), lower_weight);
  }

  // It needs kSlack.
  HWY_INLINE void Write(int64_t size, float* to) const {
    for (int64_t i = 0; i < size; i += kLanes) Store(At(i), to + i);
  }

  const float* upper;
  const float* lower;
  float upper_weight;
  float lower_weight;
};

// Calls `use` with each unit, the number of its plane's first row among all of x's, and its two
// taps. An image has so many `planes`.
template <typename Use>
HWY_INLINE void ForEachRow(const Pooling& op, Units units, int64_t planes, const Use& use) {
  const Tap* const taps = &op.bins->taps[op.Rows(0)->begin];
  const int64_t rows = op.pooled_h;
  for (int64_t plane = units.begin / rows, unit = units.begin; unit < units.end; ++plane) {
    const int64_t top = (op.Image(plane / planes) * planes + plane % planes) * op.height;
    for (const int64_t end = std::min(units.end, (plane + 1) * rows); unit < end; ++unit) {
      use(unit, top, taps + 2 * (unit - plane * rows));
    }
  }
}

// `fill(row, to)` stretches a row.
template <typename Fill>
HWY_INLINE Between StretchBoth(RowPair& rows, int64_t top, const Tap* taps, const Fill& fill) {
  return {rows.Get(top + taps[0].cell, fill), rows.Get(top + taps[1].cell, fill), taps[0].weight,
          taps[1].weight};
}

template <int kVectors>
HWY_INLINE void BestChannels(const Between& row, int64_t first, int64_t channels, int64_t pitch,
                             int32_t* to) {
  Entry best[kVectors];
  for (Entry& entry : best) entry = EntryAt(-kInfinity, 0);
  KeepBest<true>(best, 0, channels, [&](int64_t channel, int v) HWY_ATTR {
    return row.At(channel * pitch + first + v * kLanes);
  });
  for (int v = 0; v < kVectors; ++v) hn::StoreU(best[v].position, kInts, to + first + v * kLanes);
}

}  // namespace

void RunResize(const Pooling& op, const Operands& operands, Units units) {
  const int64_t depth = op.channels_last ? op.channels : 1;
  const int64_t planes = op.channels / depth;
  const int64_t strip = StripWidth(op, depth, 1);
  const int64_t x_pitch = op.width * depth;
  const int64_t pitch = op.pooled_w * depth;
  // Where few rows serve twice, it is cheaper to stretch one blended row than both.
  const bool blends_first = depth < kLanes && 2 * op.height > 3 * op.pooled_h;
  Viewer view(operands.x, op.images * op.channels * op.cells());
  for (int64_t pixel = 0; pixel < op.pooled_w; pixel += strip) {
    const Stretcher stretch(op, pixel, std::min(strip, op.pooled_w - pixel), depth);
    const int64_t size = stretch.size();
    const int64_t span = stretch.span();
    // Short rows are encoded many at a time.
    const int64_t batch = std::max<int64_t>(1024 / size, 1);
    const Scratch<float> tile(batch * size);
    int64_t waiting = 0;
    const auto finish = [&](int64_t unit) HWY_ATTR {
      if (++waiting < batch && unit + 1 < units.end) return;
      const int64_t first = (unit + 1 - waiting) * pitch + pixel * depth;
      Encode(tile.data(), {first, size, std::exchange(waiting, 0), pitch, size}, operands.y);
    };

    if (blends_first) {
      const Scratch<float> blended(span);
      ForEachRow(op, units, planes, [&](int64_t unit, int64_t top, const Tap* taps) HWY_ATTR {
        const View x = view((top + taps[0].cell) * x_pitch + stretch.first(), span, 2,
                            (taps[1].cell - taps[0].cell) * x_pitch);
        Between{x.data, x.data + x.pitch, taps[0].weight, taps[1].weight}.Write(span,
                                                                                blended.data());
        stretch(blended.data(), &tile[waiting * size]);
        finish(unit);
      });
      continue;
    }
    RowPair rows(size);
    const bool direct = IsPlain(operands.y) && size >= kLanes;
    ForEachRow(op, units, planes, [&](int64_t unit, int64_t top, const Tap* taps) HWY_ATTR {
      const Between row = StretchBoth(rows, top, taps, [&](int64_t index, float* to) HWY_ATTR {
        stretch(view(index * x_pitch + stretch.first(), span).data, to);
      });
      if (direct) {
        float* const to = reinterpret_cast<float*>(operands.y.data) + unit * pitch + pixel * depth;
        row.Write(size - kLanes, to);
        Store(row.At(size - kLanes), to + size - kLanes);
      } else {
        row.Write(size, &tile[waiting * size]);
        finish(unit);
      }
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
    RowPair rows(channels * pitch);
    ForEachRow(op, units, 1, [&](int64_t unit, int64_t top, const Tap* taps) HWY_ATTR {
      const Between row = StretchBoth(rows, top, taps, fill);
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
