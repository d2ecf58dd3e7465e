// Transposes 32-bit elements in registers. Deal and Zip take elements of any size.
#if defined(OPSERVE_KERNELS_CPU_WORD_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_WORD_TRANSPOSE_INL_H
#undef OPSERVE_KERNELS_CPU_WORD_TRANSPOSE_INL_H
#else
#define OPSERVE_KERNELS_CPU_WORD_TRANSPOSE_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The shuffles are found by their arguments, since the scalar target lacks them.

// Four elements from each of every fourth row.
template <typename D, typename T>
HWY_INLINE hn::Vec<D> LoadQuads(D d, const T* from, int64_t pitch) {
  constexpr int64_t kRows = hn::MaxLanes(D());
  if constexpr (kRows <= 4) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return Combine(d, LoadQuads(half, from + kRows / 2 * pitch, pitch),
                   LoadQuads(half, from, pitch));
  }
}

// As many rows as a vector has lanes, and four columns.
template <typename D, typename T>
HWY_INLINE void TransposeQuads(D d, const T* from, int64_t from_pitch, T* to, int64_t to_pitch) {
  const auto row = [&](int index)
                       HWY_ATTR { return LoadQuads(d, from + index * from_pitch, from_pitch); };
  const auto a = row(0), b = row(1), c = row(2), e = row(3);
  const auto even_low = InterleaveLower(d, a, c), odd_low = InterleaveLower(d, b, e);
  const auto even_high = InterleaveUpper(d, a, c), odd_high = InterleaveUpper(d, b, e);
  hn::StoreU(InterleaveLower(d, even_low, odd_low), d, to);
  hn::StoreU(InterleaveUpper(d, even_low, odd_low), d, to + to_pitch);
  hn::StoreU(InterleaveLower(d, even_high, odd_high), d, to + 2 * to_pitch);
  hn::StoreU(InterleaveUpper(d, even_high, odd_high), d, to + 3 * to_pitch);
}

// The compiler turns these into shuffles.
template <int kWays, typename T>
HWY_INLINE void Deal(const T* HWY_RESTRICT from, int64_t count, T* HWY_RESTRICT to, int64_t pitch) {
  for (int64_t i = 0; i < count; ++i) {
    for (int way = 0; way < kWays; ++way) to[way * pitch + i] = from[i * kWays + way];
  }
}

template <int kWays, typename T>
HWY_INLINE void Zip(const T* HWY_RESTRICT from, int64_t pitch, int64_t count, T* HWY_RESTRICT to) {
  for (int64_t i = 0; i < count; ++i) {
    for (int way = 0; way < kWays; ++way) to[i * kWays + way] = from[way * pitch + i];
  }
}

// to[column][row] = from[row][column]. It touches nothing else.
template <typename T, typename D = hn::ScalableTag<T>>
void TransposeWords(const T* from, int64_t from_pitch, int64_t rows, int64_t columns, T* to,
                    int64_t to_pitch) {
  constexpr int64_t kRows = hn::MaxLanes(D());
  if constexpr (kRows >= 4) {
    if (rows >= 4 && columns >= 4) {
      int64_t row = 0;
      for (; row + kRows <= rows; row += kRows) {
        for (int64_t next = 0; next < columns; next += 4) {
          const int64_t column = std::min(next, columns - 4);
          TransposeQuads(D(), from + row * from_pitch + column, from_pitch,
                         to + column * to_pitch + row, to_pitch);
        }
      }
      if (row == rows) return;
      // The last rows overlap those before, in the narrowest vectors that cover them.
      const int64_t rest = rows < kRows ? rows : std::min(kRows, (rows - row + 3) / 4 * 4);
      from += (rows - rest) * from_pitch;
      to += rows - rest;
      if (rest == kRows) return TransposeWords<T, D>(from, from_pitch, rest, columns, to, to_pitch);
      return TransposeWords<T, hn::Half<D>>(from, from_pitch, rest, columns, to, to_pitch);
    }
  }
  if (columns == 1 && from_pitch == 1) return Deal<1>(from, rows, to, to_pitch);
  if (columns == 2 && from_pitch == 2) return Deal<2>(from, rows, to, to_pitch);
  if (columns == 3 && from_pitch == 3) return Deal<3>(from, rows, to, to_pitch);
  if (rows == 1 && to_pitch == 1) return Zip<1>(from, from_pitch, columns, to);
  if (rows == 2 && to_pitch == 2) return Zip<2>(from, from_pitch, columns, to);
  if (rows == 3 && to_pitch == 3) return Zip<3>(from, from_pitch, columns, to);
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row) {
      to[column * to_pitch + row] = from[row * from_pitch + column];
    }
  }
}

}  // namespace
}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
