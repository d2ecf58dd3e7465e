// A computation in the terms that kernels need, the same for every back end.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "kernels/activations.h"
#include "opserve/data_type.h"

namespace opserve::kernels {

// How a tensor stores real numbers. For integers, real = (q - zero_point) * scale.
struct Encoding {
  DataType type = DataType::kFp32;
  float scale = 1;
  int32_t zero_point = 0;

  bool operator==(const Encoding&) const = default;
};

// Activations, one after the other.
struct Elementwise {
  int64_t count = 0;
  std::vector<ActivationStep> steps;
};

// Elementwise on 8-bit input: y = table[the byte of x], with entries in y's encoding.
struct Lookup {
  int64_t count = 0;
  std::shared_ptr<const std::vector<std::byte>> table;
};

// A tensor seen as [outer, length, inner]. A line runs along `length`; it is a row if inner is 1.
struct Lines {
  int64_t outer = 0;
  int64_t length = 0;
  int64_t inner = 0;

  int64_t count() const { return outer * inner; }
  int64_t elements() const { return count() * length; }
  bool operator==(const Lines&) const = default;
};

struct Softmax {
  Lines lines;
  float beta = 1;
  bool log = false;
};

// exp(-d * beta * scale) in Q0.31, for each distance d from a line's maximum.
using ExpTable = std::array<int32_t, 256>;

// The bit-exact 8-bit softmax.
struct FixedPointSoftmax {
  Lines lines;
  std::shared_ptr<const ExpTable> exp;
};

// The k best of each line, best first: their positions, and unless it is an argmax their values.
struct Selection {
  enum class Values : uint8_t { kNone, kPlain, kSoftmax, kLogSoftmax };

  Lines lines;
  int64_t k = 1;  // At most the length.
  bool largest = true;
  Values values = Values::kPlain;
  float beta = 1;  // For the softmaxes, which are of the whole line.
};

// [begin, end) along one axis of a map: cells for a maximum, or taps for a weighted sum.
struct CellRange {
  int32_t begin = 0;
  int32_t end = 0;

  int32_t size() const { return end - begin; }
};

// A row or column of a map, and its share in a bin. Bilinear sampling is separable, so a cell's
// weight is the product of its row's and its column's.
struct Tap {
  int32_t cell = 0;
  float weight = 0;
};

// What each bin of each box covers.
struct RoiBins {
  std::vector<int32_t> images;    // One for each box.
  std::vector<CellRange> ranges;  // For each box, pooled_h for rows, then pooled_w for columns.
  std::vector<Tap> taps;          // Those of one range are in the order of their cells.
  double cells = 0;               // Summed over all bins.
  int64_t largest_bin = 0;        // In cells.
};

// The first two take maxima, and the others weighted sums. kResize has one box for each image.
// They all share the same taps, of which range n has numbers 2n and 2n + 1.
enum class BinRule : uint8_t { kCaffe, kArm, kAlign, kResize };

// roi_pool, roi_align and resize.
struct Pooling {
  int64_t images = 0;
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t pooled_h = 0;
  int64_t pooled_w = 0;
  float spatial_scale = 1;
  BinRule rule = BinRule::kCaffe;
  int64_t sampling_ratio = 0;
  bool aligned = false;  // For kResize, whether the corners are.
  bool channels_last = false;

  // The boxes [first_box, first_box + boxes) of `bins`, for which x starts at `first_image`.
  int64_t first_image = 0;
  int64_t first_box = 0;
  int64_t boxes = 0;
  std::shared_ptr<const RoiBins> bins;

  bool weighted() const { return rule >= BinRule::kAlign; }
  int64_t cells() const { return height * width; }
  int64_t bins_per_box() const { return pooled_h * pooled_w; }
  int64_t Image(int64_t box) const { return bins->images[first_box + box] - first_image; }
  const CellRange* Rows(int64_t box) const {
    return &bins->ranges[(first_box + box) * (pooled_h + pooled_w)];
  }
  const CellRange* Columns(int64_t box) const { return Rows(box) + pooled_h; }
};

// The best channel of each pixel of a resized map, which is never written.
struct ResizeArgmax {
  Pooling resize;
};

// A box as suppression sees it.
struct Candidate {
  float x1 = 0;
  float y1 = 0;
  float x2 = 0;
  float y2 = 0;
  float score = 0;
  int32_t label = 0;  // Not negative.

  static Candidate FromCentre(float x, float y, float width, float height, float score,
                              int32_t label) {
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2, score, label};
  }
};

// Greedy non-maximum suppression, for each image. It gives `capacity` results for each: rows of y
// from a YOLO head in x, or indices into `candidates`. The first unused one starts with -1, and
// those after it are not written.
struct Suppression {
  enum class Source : uint8_t { kCandidates, kYoloV5, kYoloV8 };
  static constexpr int64_t kRowLength = 7;

  Source source = Source::kCandidates;
  int64_t images = 1;
  int64_t anchors = 0;
  int64_t classes = 0;
  int64_t capacity = 0;
  std::optional<float> score_threshold;
  double iou_threshold = 0;  // From 0 to 1.
  bool class_agnostic = false;
  int64_t first_image = 0;  // The number of x's first image, for the rows.
  std::shared_ptr<const std::vector<Candidate>> candidates;

  bool Passes(float score) const { return !score_threshold || score > *score_threshold; }

  // A float is above `iou_threshold` exactly when it is above this, the largest float that is not.
  float FloatThreshold() const;

  // Values of x for one anchor.
  int64_t fields() const {
    return source == Source::kCandidates ? 0 : classes + (source == Source::kYoloV5 ? 5 : 4);
  }
};

using Operation = std::variant<Elementwise, Lookup, Softmax, FixedPointSoftmax, Selection, Pooling,
                               ResizeArgmax, Suppression>;

// The Pooling that an Operation is or holds, else null.
auto* PoolingIn(auto& operation) {
  auto* fused = std::get_if<ResizeArgmax>(&operation);
  return fused != nullptr ? &fused->resize : std::get_if<Pooling>(&operation);
}

// One trip through memory: decode x and apply `before`, compute in float32, apply `after` and
// encode y. A selection also writes indices.
struct Stage {
  Operation operation;
  Encoding x;
  Encoding y;
  std::vector<ActivationStep> before;
  std::vector<ActivationStep> after;
  std::optional<DataType> indices;  // Absent if there are none, or if nobody wants them.

  size_t x_bytes() const;
  size_t y_bytes() const;
  size_t index_bytes() const;
  bool empty() const { return y_bytes() + index_bytes() == 0; }
  double work() const;  // A rough cost, where one activation of one element is 1.

  bool elementwise() const {
    return std::holds_alternative<Elementwise>(operation) ||
           std::holds_alternative<Lookup>(operation);
  }

  // True if no value of its tensors can steer a memory access, even if they change as it runs.
  bool oblivious() const {
    return elementwise() || std::holds_alternative<Softmax>(operation) ||
           PoolingIn(operation) != nullptr;
  }
};

// Where a stage's tensors are. They are aligned for their elements, and do not overlap, except
// that an elementwise y may be x.
struct Buffers {
  const std::byte* x = nullptr;
  std::byte* y = nullptr;
  std::byte* indices = nullptr;
};

}  // namespace opserve::kernels
