// Where the elements of a row-major tensor lie.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

namespace opserve::reference {

// A rank-4 tensor, as maps.
struct Layout {
  Layout(std::span<const int64_t> shape, bool channels_last)
      : nhwc(channels_last),
        images(shape[0]),
        channels(shape[nhwc ? 3 : 1]),
        height(shape[nhwc ? 1 : 2]),
        width(shape[nhwc ? 2 : 3]) {}

  // The shape of `n` maps of `h` by `w`, with these channels in this layout.
  std::vector<int64_t> ShapeOf(int64_t n, int64_t h, int64_t w) const {
    return nhwc ? std::vector{n, h, w, channels} : std::vector{n, channels, h, w};
  }

  int64_t At(int64_t n, int64_t c, int64_t h, int64_t w) const {
    return nhwc ? ((n * height + h) * width + w) * channels + c
                : ((n * channels + c) * height + h) * width + w;
  }

  bool nhwc;
  int64_t images;
  int64_t channels;
  int64_t height;
  int64_t width;
};

// A tensor, as the lines along one axis.
struct Lines {
  // A negative `along` counts from the end.
  Lines(std::span<const int64_t> shape, int along)
      : axis(along < 0 ? shape.size() + along : along),
        length(shape[axis]),
        stride(Product(shape.subspan(axis + 1))),
        count(Product(shape.first(axis)) * stride) {}

  static size_t Product(std::span<const int64_t> shape) {
    return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies());
  }

  // The same lines, cut to `new_length`.
  Lines Cut(size_t new_length) const {
    Lines cut = *this;
    cut.length = new_length;
    return cut;
  }

  size_t At(size_t line, size_t i) const {
    return (line / stride * length + i) * stride + line % stride;
  }

  template <typename T>
  std::vector<T> Read(std::span<const T> tensor, size_t line) const {
    std::vector<T> elements(length);
    for (size_t i = 0, at = At(line, 0); i < length; ++i, at += stride) elements[i] = tensor[at];
    return elements;
  }

  size_t axis;
  size_t length;
  size_t stride;
  size_t count;
};

}  // namespace opserve::reference
