// The operators that callers can name.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "engine/attribute.h"
#include "kernels/activations.h"
#include "opserve/data_type.h"

namespace opserve {

enum class OperatorKind : uint8_t {
  kActivation,
  kSoftmax,
  kLogSoftmax,
  kRoiPool,
  kRoiAlign,
  kResize,
  kTopK,
  kArgmax,
  kNms,
  kDetect
};

struct OperatorSpec {
  std::string_view name;
  std::string_view summary;
  OperatorKind kind = OperatorKind::kActivation;
  std::vector<AttributeSpec> attributes;
  std::vector<std::string_view> inputs = {"x"};
  std::vector<std::string_view> outputs = {"y"};
  kernels::OutputRange range = kernels::OutputRange::kUnknown;
  const kernels::Activation* activation = nullptr;  // Set for kActivation.

  bool takes_rois() const {
    return kind == OperatorKind::kRoiPool || kind == OperatorKind::kRoiAlign;
  }
  bool selects() const { return kind == OperatorKind::kTopK || kind == OperatorKind::kArgmax; }

  // Whether it gives no values that a further step could take.
  bool ends_chain() const { return kind >= OperatorKind::kArgmax; }
};

inline bool IsOptionalInput(std::string_view name) { return name == "classes"; }

// The types that `x` and `y` may have.
inline constexpr std::array kValueTypes = {DataType::kFp32,  DataType::kFp16, DataType::kBf16,
                                           DataType::kUint8, DataType::kInt8, DataType::kInt16};

std::span<const OperatorSpec> Catalogue();

// The x_ and y_ attributes, which belong to a whole chain.
std::span<const AttributeSpec> ChainAttributes();

// `name` is in lower case. NOT_FOUND suggests the nearest name.
absl::StatusOr<const OperatorSpec*> FindOperator(std::string_view name);

}  // namespace opserve
