#include "engine/encodings.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "engine/status.h"

namespace opserve {
namespace {

using kernels::Encoding;
using kernels::OutputRange;

struct IntegerRange {
  int32_t lowest;
  int32_t highest;
};

IntegerRange RangeOf(DataType type) {
  if (type == DataType::kUint8) return {0, 255};
  return type == DataType::kInt8 ? IntegerRange{-128, 127} : IntegerRange{-32768, 32767};
}

// `tensor` is 'x' or 'y'.
absl::StatusOr<Encoding> Quantized(char tensor, DataType type, double scale, double zero_point) {
  // Within these, the scale's inverse is a normal float32 too.
  if (scale < 1e-37 || scale > 1e37) {
    return Invalid("{}_scale is {:g}; expected a number from 1e-37 to 1e37", tensor, scale);
  }
  const auto [lowest, highest] = RangeOf(type);
  if (zero_point < lowest || zero_point > highest) {
    return Invalid("{}_zero_point is {:.0f}; {} holds {} to {}", tensor, zero_point, NameOf(type),
                   lowest, highest);
  }
  return Encoding{type, static_cast<float>(scale), static_cast<int32_t>(zero_point)};
}

absl::Status NotQuantized(char tensor, DataType type) {
  return Invalid("{0}_scale and {0}_zero_point are for integer tensors, but '{0}' is {1}", tensor,
                 NameOf(type));
}

// A value that may come as an attribute, as a parameter of the tensor, or as both if they agree.
template <typename T>
absl::StatusOr<std::optional<double>> Merge(const Model& model, std::string_view name,
                                            const std::optional<T>& carried) {
  const std::optional<double> given = model.chain_values().Given(name);
  if (!carried) return given;
  AttributeValues values(ChainAttributes());
  RETURN_IF_ERROR(values.Set(name, *carried));
  if (given && given != values.Given(name)) {
    return Invalid("{} is {:g}, but the parameters of input 'x' say {}", name, *given, *carried);
  }
  return values.Given(name);
}

// Adding a constant to its input does not change a softmax or an argmax, and passes through a
// resize.
bool IgnoresZeroPoint(const Model& model) {
  for (const Model::Step& step : model.steps()) {
    const OperatorKind kind = step.spec->kind;
    if (kind == OperatorKind::kResize || step.spec->name == "identity") continue;
    return kind == OperatorKind::kSoftmax || kind == OperatorKind::kLogSoftmax ||
           kind == OperatorKind::kArgmax;
  }
  return false;
}

std::optional<Encoding> DefaultEncoding(const Model& model, const Encoding& x, DataType type) {
  const Model::Step* last = nullptr;  // The last step that changes values.
  bool within_input = true;
  for (const Model::Step& step : model.steps()) {
    if (step.spec->range == OutputRange::kUnchanged) continue;
    last = &step;
    within_input &= step.spec->range == OutputRange::kWithinInput;
  }
  if (last == nullptr || within_input) return type == x.type ? std::optional(x) : std::nullopt;

  const bool wide = type == DataType::kInt16;
  const IntegerRange range = RangeOf(type);
  switch (last->spec->range) {
    case OutputRange::kUnit:
      return UnitEncoding(type);
    case OutputRange::kPlusMinusAlpha:
      if (last->values.Get("alpha").value_or(0) != 1) return std::nullopt;
      return Encoding{type, wide ? 0x1p-15f : 0x1p-7f, type == DataType::kUint8 ? 128 : 0};
    case OutputRange::kLogProbability:
      return wide ? Encoding{type, 0x1p-11f, 0} : Encoding{type, 0x1p-4f, range.highest};
    default:
      return std::nullopt;
  }
}

}  // namespace

absl::StatusOr<Encoding> InputEncoding(const Model& model, const TensorInfo& x) {
  if (std::ranges::find(kValueTypes, x.type) == kValueTypes.end()) {
    return Invalid("input 'x' is {}; expected {}", NameOf(x.type),
                   ChainAttributes().front().Accepts());
  }
  if (const auto declared = model.TypeGiven("x_dtype"); declared && declared != x.type) {
    return Invalid("input 'x' is {}, but x_dtype is {}", NameOf(x.type), NameOf(*declared));
  }
  ASSIGN_OR_RETURN(const auto scale, Merge(model, "x_scale", x.scale));
  ASSIGN_OR_RETURN(const auto zero_point, Merge(model, "x_zero_point", x.zero_point));
  if (IsFloat(x.type)) {
    if (scale || zero_point) return NotQuantized('x', x.type);
    return Encoding{x.type};
  }
  if (!scale) {
    return Invalid("input 'x' is {}, so it needs x_scale: real = (q - x_zero_point) * x_scale",
                   NameOf(x.type));
  }
  if (!zero_point && x.type == DataType::kUint8 && !IgnoresZeroPoint(model)) {
    return Invalid("input 'x' is UINT8, so it needs x_zero_point, which is often 0 or 128");
  }
  return Quantized('x', x.type, *scale, zero_point.value_or(0));
}

absl::StatusOr<Encoding> OutputEncoding(const Model& model, const Encoding& x) {
  const DataType type = model.OutputType(x.type);
  const std::optional<double> scale = model.chain_values().Given("y_scale");
  const std::optional<double> zero_point = model.chain_values().Given("y_zero_point");
  if (const OperatorSpec& last = *model.steps().back().spec; last.ends_chain()) {
    if (!scale && !zero_point && !model.TypeGiven("y_dtype")) return Encoding{};
    return Invalid("{} gives only '{}', so it takes no y_dtype, y_scale or y_zero_point", last.name,
                   last.outputs.front());
  }
  if (IsFloat(type)) {
    if (scale || zero_point) return NotQuantized('y', type);
    return Encoding{type};
  }
  if (scale) return Quantized('y', type, *scale, zero_point.value_or(0));
  if (zero_point) return Invalid("y_zero_point is given without y_scale");
  if (const std::optional<Encoding> encoding = DefaultEncoding(model, x, type)) return *encoding;
  return Invalid("{} has no default scale for {} output; give y_scale, or y_dtype=FP32",
                 model.Label(), NameOf(type));
}

absl::Status CheckEncodingsCanWork(const Model& model) {
  // Each stand-in is refused, and so has no effect, where the model has that attribute.
  Model quantized = model;
  quantized.Set({"y_dtype", "INT16"}).IgnoreError();
  quantized.Set({"y_scale", 1.0}).IgnoreError();

  absl::Status refusal;
  for (const DataType any : kValueTypes) {
    const DataType type = model.TypeGiven("x_dtype").value_or(any);
    TensorInfo x = {"x", type};
    if (IsInteger(type) && !model.chain_values().Given("x_scale")) x.scale = 1;
    if (IsInteger(type) && !model.chain_values().Given("x_zero_point")) x.zero_point = 0;
    const absl::StatusOr<Encoding> from = InputEncoding(model, x);
    const absl::Status status = from.ok() ? OutputEncoding(model, *from).status() : from.status();
    if (status.ok() || (from.ok() && OutputEncoding(quantized, *from).ok()))
      return absl::OkStatus();
    refusal = status;
  }
  return refusal;
}

Encoding UnitEncoding(DataType type) {
  if (type == DataType::kInt16) return {type, 0x1p-15f, 0};
  return {type, 0x1p-8f, RangeOf(type).lowest};
}

}  // namespace opserve
