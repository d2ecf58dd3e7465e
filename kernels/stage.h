// A computation in the terms that kernels need, the same for every back end.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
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

// Cells [begin, end) along one axis of a map.
struct CellRange {
  int32_t begin = 0;
  int32_t end = 0;

  int32_t size() const { return end - begin; }
};

// The cells that each bin of each box covers.
struct RoiBins {
  std::vector<int32_t> images;  // One for each box.
  std::vector<CellRange>
      ranges;               // For each box, pooled_h ranges of rows, then pooled_w of columns.
  double cells = 0;         // Summed over all bins.
  int64_t largest_bin = 0;  // In cells.
};

enum class RoiVariant : uint8_t { kCaffe, kArm };

struct RoiPool {
  int64_t images = 0;
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t pooled_h = 0;
  int64_t pooled_w = 0;
  float spatial_scale = 1;
  RoiVariant variant = RoiVariant::kCaffe;
  bool channels_last = false;

  // The boxes [first_box, first_box + boxes) of `bins`, for which x starts at `first_image`.
  int64_t first_image = 0;
  int64_t first_box = 0;
  int64_t boxes = 0;
  std::shared_ptr<const RoiBins> bins;

  int64_t cells() const { return height * width; }
  int64_t bins_per_box() const { return pooled_h * pooled_w; }
  int64_t Image(int64_t box) const { return bins->images[first_box + box] - first_image; }
  const CellRange* Rows(int64_t box) const {
    return &bins->ranges[(first_box + box) * (pooled_h + pooled_w)];
  }
  const CellRange* Columns(int64_t box) const { return Rows(box) + pooled_h; }
};

using Operation = std::variant<Elementwise, Lookup, Softmax, FixedPointSoftmax, RoiPool>;

// Decode x, compute in float32, encode y: one trip through memory.
struct Stage {
  Operation operation;
  Encoding x;
  Encoding y;

  size_t x_bytes() const;
  size_t y_bytes() const;
  double work() const;  // A rough cost, where one activation of one element is 1.
};

}  // namespace opserve::kernels
