#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/attribute.h"
#include "engine/catalogue.h"
#include "engine/tensor.h"

namespace opserve {

inline constexpr size_t kMaxModelNameBytes = 1024;
inline constexpr size_t kMaxSteps = 16;

// A parsed model name, such as "softmax(beta=2)": operators and the attributes given so far.
class Model {
 public:
  struct Step {
    const OperatorSpec* spec;
    AttributeValues values;
    size_t column = 0;  // Where its name starts in the text, from 1.
  };

  // NOT_FOUND for an unknown operator, else INVALID_ARGUMENT. Required attributes may be missing.
  static absl::StatusOr<Model> Parse(std::string_view name);

  // Adds an attribute that came as a request parameter, to the one place that takes it.
  absl::Status Set(const Attribute& parameter);

  std::span<const Step> steps() const { return steps_; }
  const AttributeValues& chain_values() const { return chain_values_; }

  // The operators' names joined by '|'. It holds nothing but the catalogue's own words.
  std::string Label() const;

  // The type that `x_dtype` or `y_dtype` gives, if any.
  std::optional<DataType> TypeGiven(std::string_view attribute) const;

  bool Has(OperatorKind kind) const;

  // The type of `y` or `values`, for that of `x`.
  DataType OutputType(DataType x) const;

  // The tensors as the protocol's metadata shows them; -1 is any size.
  std::vector<TensorInfo> DeclaredInputs() const;
  std::vector<TensorInfo> DeclaredOutputs() const;

 private:
  friend class ModelParser;
  Model() = default;

  std::vector<Step> steps_;
  AttributeValues chain_values_{ChainAttributes()};
};

// `status`, pointing at a place in the model name unless it is OK.
absl::Status At(size_t column, absl::Status status);

}  // namespace opserve
