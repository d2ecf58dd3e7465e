#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/arithmetic.h"
#include "kernels/cpu/kernels.h"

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
        in_slice_(DivideUp(lines.inner, width_)) {
    if (kind_ == kColumns && in_slice_ > 1 && narrowest() < kWide / 2) --in_slice_;
  }

  Kind kind() const { return kind_; }
  // What a block counts. The last in a slice takes the rest of its columns, if they are few.
  int64_t width() const { return width_; }
  int64_t narrowest() const { return std::min(width_, lines_.inner - (in_slice_ - 1) * width_); }
  int64_t blocks() const {
    return kind_ == kColumns ? lines_.outer * in_slice_ : DivideUp(lines_.outer, width_);
  }

  Block operator[](int64_t index) const {
    const int64_t slice = lines_.length * lines_.inner;
    if (kind_ != kColumns) {
      return {index * width_ * slice, std::min(width_, lines_.outer - index * width_)};
    }
    const int64_t column = index % in_slice_ * width_;
    const bool last = index % in_slice_ == in_slice_ - 1;
    return {index / in_slice_ * slice + column, last ? lines_.inner - column : width_};
  }

  // The slices in some blocks, except for kColumns.
  Units Slices(Units units) const {
    return {units.begin * width_, std::min(units.end * width_, lines_.outer)};
  }

 private:
  // In floats. The widest vector is a cache line.
  static constexpr int64_t kCacheLine = 16;
  static constexpr int64_t kWide = 8 * kCacheLine;
  static constexpr int64_t kTile = 4096;

  static Kind KindOf(const Lines& lines) {
    const int64_t slice = lines.length * lines.inner;
    if (lines.inner == 1 && lines.length >= 64) return kRows;
    if (slice <= 512) return kSlices;
    const bool few_columns = lines.inner < 64 && lines.length >= 64;
    return lines.inner < kCacheLine || few_columns ? kNarrow : kColumns;
  }

  static int64_t WidthOf(const Lines& lines, Kind kind) {
    const int64_t fitting = DivideUp(kTile, lines.length * (kind == kColumns ? 1 : lines.inner));
    if (kind == kRows) return std::min(fitting, lines.outer);
    if (kind == kNarrow) return 1;
    if (kind == kSlices) return RoundUp(fitting, kCacheLine);
    return RoundUp(fitting, kWide);  // Long runs of memory gain more than a small tile does.
  }

  Lines lines_;
  Kind kind_;
  int64_t width_;
  int64_t in_slice_;  // Blocks of columns.
};

}  // namespace opserve::kernels::cpu
