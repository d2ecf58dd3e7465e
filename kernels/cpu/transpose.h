#pragma once

#include <cstdint>

namespace opserve::kernels::cpu {

// to[column][row] = from[row][column].
template <typename T>
void Transpose(const T* from, int64_t from_pitch, int64_t rows, int64_t columns, T* to,
               int64_t to_pitch) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      to[column * to_pitch + row] = from[row * from_pitch + column];
    }
  }
}

}  // namespace opserve::kernels::cpu
