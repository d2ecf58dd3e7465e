#pragma once

#include <concepts>
#include <type_traits>

namespace opserve {

template <std::integral T>
constexpr T DivideUp(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <std::integral T>
constexpr T RoundUp(T value, std::type_identity_t<T> multiple) {
  return DivideUp(value, multiple) * multiple;
}

}  // namespace opserve
