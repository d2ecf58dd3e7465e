#include "proto/wire_message.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <tuple>

#include "proto/wire_type.h"

namespace opserve::wire {

// Walks a range. A step that would leave it gives nothing.
class Message::Cursor {
 public:
  Cursor(const Message& message, Range range)
      : message_(message), offset_(range.offset), end_(range.offset + range.size) {}

  size_t offset() const { return offset_; }
  bool done() const { return offset_ == end_; }

  // As in protobuf, a tag or a length has at most 5 bytes, and a number 10.
  std::optional<uint64_t> Varint(int max_bytes = 5) {
    uint64_t value = 0;
    for (int shift = 0; shift < 7 * max_bytes && !done(); shift += 7) {
      while (message_.ends_[slice_] <= offset_) ++slice_;
      const uint64_t byte = *(message_.slices_[slice_].end() - (message_.ends_[slice_] - offset_));
      ++offset_;
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    return std::nullopt;
  }

  // The value of a field whose tag has been read. A varint's is empty.
  std::optional<Range> Value(uint64_t type) {
    std::optional<uint64_t> size;
    if (type == kLengthDelimited) size = Varint();
    if (type == kFixed64) size = 8;
    if (type == kFixed32) size = 4;
    if (type == kVarint && Varint(10)) size = 0;
    if (!size || *size > end_ - offset_) return std::nullopt;
    offset_ += *size;
    return Range{offset_ - *size, *size};
  }

 private:
  const Message& message_;
  size_t offset_;
  size_t end_;
  size_t slice_ = 0;
};

Message::Message(const grpc::ByteBuffer& buffer) {
  std::ignore = buffer.Dump(&slices_);  // It fails only for a buffer that was never set.
  ends_.reserve(slices_.size());
  size_t end = 0;
  for (const grpc::Slice& slice : slices_) ends_.push_back(end += slice.size());
}

bool Message::Split(Range range, std::initializer_list<Wanted> wanted, std::string& rest) const {
  Cursor cursor(*this, range);
  size_t kept_from = range.offset;
  for (int fields = 0; !cursor.done(); ++fields) {
    const size_t start = cursor.offset();
    const std::optional<uint64_t> tag = cursor.Varint();
    const std::optional<Range> value = tag ? cursor.Value(*tag & 7) : std::nullopt;
    if (!tag || !value || *tag > UINT32_MAX || fields == kMaxFields) return false;
    for (const auto& [field_number, values] : wanted) {
      if (*tag != (static_cast<uint64_t>(field_number) << 3 | kLengthDelimited)) continue;
      values.push_back(*value);
      Append({kept_from, start - kept_from}, rest);
      kept_from = cursor.offset();
    }
  }
  Append({kept_from, cursor.offset() - kept_from}, rest);
  return true;
}

void Message::Copy(Range range, void* to) const {
  auto* next = static_cast<std::byte*>(to);
  for (size_t slice = SliceAt(range.offset); range.size > 0; ++slice) {
    const size_t left_in_slice = ends_[slice] - range.offset;
    const size_t count = std::min(range.size, left_in_slice);
    std::memcpy(next, slices_[slice].end() - left_in_slice, count);
    next += count;
    range = {range.offset + count, range.size - count};
  }
}

void Message::Append(Range range, std::string& to) const {
  const size_t size = to.size();
  to.resize(size + range.size);
  Copy(range, to.data() + size);
}

size_t Message::SliceAt(size_t offset) const {
  return std::ranges::upper_bound(ends_, offset) - ends_.begin();
}

}  // namespace opserve::wire
