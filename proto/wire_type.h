#pragma once

#include <cstdint>

namespace opserve::wire {

// The low three bits of a field's tag.
enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };

}  // namespace opserve::wire
