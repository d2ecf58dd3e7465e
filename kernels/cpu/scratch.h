// Working memory for kernels that read and write whole vectors.
#pragma once

#include <cstdint>
#include <memory>

#include "kernels/cpu/convert.h"

namespace opserve::kernels::cpu {

// How many elements past the end of its data a kernel may touch in a Scratch, or read in a View.
inline constexpr int64_t kSlack = 64;

// Uninitialized elements, from the start of a cache line.
template <typename T>
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(int64_t count) { Reserve(count); }

  // Growing loses the contents.
  T* Reserve(int64_t count) {
    if (count <= capacity_) return data_;
    constexpr size_t kCacheLine = 64;
    size_t room = (count + kSlack) * sizeof(T) + kCacheLine;
    block_ = std::make_unique_for_overwrite<T[]>(room / sizeof(T));
    void* start = block_.get();
    capacity_ = count;
    return data_ = static_cast<T*>(std::align(kCacheLine, sizeof(T), start, room));
  }

  T* data() const { return data_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  std::unique_ptr<T[]> block_;
  T* data_ = nullptr;
  int64_t capacity_ = -1;
};

// Runs of floats, `pitch` apart.
struct View {
  const float* data;
  int64_t pitch;
};

// Shows parts of a tensor as floats: in its own memory where that will do, else decoded.
class Viewer {
 public:
  Viewer(const Source& source, int64_t elements) : source_(source), elements_(elements) {}

  // `count` runs, `pitch` apart in the tensor. The view lasts until the next one.
  View operator()(int64_t first, int64_t length, int64_t count = 1, int64_t pitch = 0) {
    if (IsPlain(source_) && first + (count - 1) * pitch + length + kSlack <= elements_) {
      return {reinterpret_cast<const float*>(source_.data) + first, pitch};
    }
    Decode(source_, {first, length, count, pitch, length}, tile_.Reserve(length * count));
    return {tile_.data(), length};
  }

 private:
  const Source& source_;
  int64_t elements_;
  Scratch<float> tile_;
};

}  // namespace opserve::kernels::cpu
