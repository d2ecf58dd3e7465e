// Takes tensors off the wire without copying them into a protobuf message first.
#pragma once

#include <absl/container/inlined_vector.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/slice.h>

#include <cstddef>
#include <initializer_list>
#include <string>
#include <vector>

namespace opserve::wire {

// A received message, left in the slices that it arrived in.
class Message {
 public:
  static constexpr int kMaxFields = 4096;

  struct Range {
    size_t offset = 0;
    size_t size = 0;
  };
  using Ranges = absl::InlinedVector<Range, 4>;

  // A field of bytes, a string or a nested message, and where to note each of its values.
  struct Wanted {
    int field_number;
    Ranges& values;
  };

  // Shares the bytes of `buffer`.
  explicit Message(const grpc::ByteBuffer& buffer);

  Range whole() const { return {0, ends_.empty() ? 0 : ends_.back()}; }

  // Finds the wanted fields of the message in `range`, and appends all others to `rest`, for
  // protobuf to parse. False if it is malformed, or has more than kMaxFields fields.
  [[nodiscard]] bool Split(Range range, std::initializer_list<Wanted> wanted,
                           std::string& rest) const;

  // These take a range within whole().
  void Copy(Range range, void* to) const;
  void Append(Range range, std::string& to) const;

 private:
  class Cursor;

  size_t SliceAt(size_t offset) const;

  std::vector<grpc::Slice> slices_;
  absl::InlinedVector<size_t, 4> ends_;  // Of each slice, in the message.
};

}  // namespace opserve::wire
