// The protocol's element types. Every layer shares this header, so it depends on nothing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace opserve {

enum class DataType : uint8_t {
  kBool,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFp16,
  kBf16,
  kFp32,
  kFp64,
};

namespace internal {

struct DataTypeRow {
  std::string_view name;
  size_t size;
};

// In the order of the enumerators.
inline constexpr std::array<DataTypeRow, 13> kDataTypes = {{
    {"BOOL", 1},
    {"UINT8", 1},
    {"UINT16", 2},
    {"UINT32", 4},
    {"UINT64", 8},
    {"INT8", 1},
    {"INT16", 2},
    {"INT32", 4},
    {"INT64", 8},
    {"FP16", 2},
    {"BF16", 2},
    {"FP32", 4},
    {"FP64", 8},
}};

}  // namespace internal

// The name on the wire, such as "FP32".
constexpr std::string_view NameOf(DataType type) {
  return internal::kDataTypes[static_cast<size_t>(type)].name;
}

// Bytes in one element.
constexpr size_t SizeOf(DataType type) {
  return internal::kDataTypes[static_cast<size_t>(type)].size;
}

constexpr bool IsFloat(DataType type) { return type >= DataType::kFp16; }
constexpr bool IsInteger(DataType type) { return type != DataType::kBool && !IsFloat(type); }

// The inverse of NameOf.
constexpr std::optional<DataType> ParseDataType(std::string_view name) {
  for (size_t i = 0; i < internal::kDataTypes.size(); ++i) {
    if (internal::kDataTypes[i].name == name) return static_cast<DataType>(i);
  }
  return std::nullopt;
}

}  // namespace opserve
