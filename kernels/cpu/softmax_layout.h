#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/arithmetic.h"
#include "kernels/stage.h"

namespace opserve::kernels::cpu {

// How a softmax lays its lines into vectors, and the blocks that are its units. The kind follows
// from the lines' length and stride alone, so a result does not depend on the number of lines.
class SoftmaxLayout {
 public:
  enum Kind : uint8_t {
    kRows,     // A vector runs along a row.
    kSlices,   // A lane takes whole slices [length, inner], which are small.
    kNarrow,   // A vector spans several rows of one long slice.
    kColumns,  // A vector runs across neighbouring columns.
  };

  // Some columns of one slice for kColumns, else some whole slices.
  struct Block {
    int64_t first;  // Its first element.
    int64_t count;
  };

  explicit SoftmaxLayout(const Lines& lines)
      : lines_(lines),
        kind_(KindOf(lines)),
        width_(WidthOf(lines, kind_)),
        in_slice_(DivideUp(lines.inner, width_)) {}

  Kind kind() const { return kind_; }
  int64_t width() const { return width_; }  // The most that a block counts.
  int64_t blocks() const {
    return kind_ == kColumns ? lines_.outer * in_slice_ : DivideUp(lines_.outer, width_);
  }

  Block operator[](int64_t index) const {
    const int64_t slice = lines_.length * lines_.inner;
    if (kind_ != kColumns) {
      return {index * width_ * slice, std::min(width_, lines_.outer - index * width_)};
    }
    const int64_t column = index % in_slice_ * width_;
    return {index / in_slice_ * slice + column, std::min(width_, lines_.inner - column)};
  }

 private:
  // In floats. The widest vector is a cache line.
  static constexpr int64_t kCacheLine = 16;
  static constexpr int64_t kTile = 4096;
  static constexpr int64_t kLargestTile = 1 << 22;  // Unless one strip of columns is larger.

  static Kind KindOf(const Lines& lines) {
    const int64_t slice = lines.length * lines.inner;
    if (lines.inner == 1 && lines.length >= 64) return kRows;
    if (slice <= 512) return kSlices;
    const bool few_columns = lines.inner < 64 && lines.length >= 64 && slice <= kLargestTile;
    return lines.inner < kCacheLine || few_columns ? kNarrow : kColumns;
  }

  static int64_t WidthOf(const Lines& lines, Kind kind) {
    const int64_t fitting = DivideUp(kTile, lines.length * (kind == kColumns ? 1 : lines.inner));
    if (kind == kRows) return std::min(fitting, lines.outer);
    if (kind == kNarrow) return 1;
    if (kind == kSlices) return RoundUp(fitting, kCacheLine);
    // Reading memory in longer runs gains more than staying in the cache does.
    const int64_t least = std::clamp<int64_t>(kLargestTile / lines.length, 1, 128);
    return RoundUp(std::max(fitting, least), kCacheLine);
  }

  Lines lines_;
  Kind kind_;
  int64_t width_;
  int64_t in_slice_;  // Blocks of columns.
};

}  // namespace opserve::kernels::cpu
