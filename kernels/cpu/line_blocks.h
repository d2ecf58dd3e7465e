#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/arithmetic.h"
#include "kernels/stage.h"

namespace opserve::kernels::cpu {

// Cuts [outer, length, inner] into blocks of neighbouring lines that fit the cache: the units of
// both softmaxes. A block is several rows, or several columns of one outer slice.
class LineBlocks {
 public:
  struct Block {
    int64_t first;  // The first element of its first line.
    int64_t lines;
  };

  explicit LineBlocks(const Lines& lines)
      : lines_(lines),
        width_(lines.inner == 1
                   ? std::clamp<int64_t>(kRowElements / lines.length, 1, lines.outer)
                   : std::min(lines.inner,
                              RoundUp(DivideUp(kColumnElements, lines.length), kCacheLine))),
        per_slice_(DivideUp(lines.inner, width_)) {}

  int64_t count() const {
    return lines_.inner == 1 ? DivideUp(lines_.outer, width_) : lines_.outer * per_slice_;
  }

  // The most lines in a block.
  int64_t width() const { return width_; }

  Block operator[](int64_t index) const {
    if (lines_.inner == 1) {
      const int64_t row = index * width_;
      return {row * lines_.length, std::min(width_, lines_.outer - row)};
    }
    const int64_t column = index % per_slice_ * width_;
    return {index / per_slice_ * lines_.length * lines_.inner + column,
            std::min(width_, lines_.inner - column)};
  }

 private:
  static constexpr int64_t kRowElements = 2048;
  static constexpr int64_t kColumnElements = 16384;
  static constexpr int64_t kCacheLine = 16;  // In floats.

  Lines lines_;
  int64_t width_;
  int64_t per_slice_;
};

}  // namespace opserve::kernels::cpu
