// The entries of activations.inc, as data.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace opserve::kernels {

// What is known of an operator's results. It decides the default scale of an integer output.
enum class OutputRange : uint8_t {
  kUnknown,
  kUnchanged,       // They are the input's values.
  kWithinInput,     // They fit the input's scale.
  kUnit,            // [0, 1]
  kPlusMinusAlpha,  // [-alpha, alpha], where alpha is the first attribute.
  kLogProbability,
};

struct ActivationAttribute {
  enum Domain : uint8_t { kNumber, kFinite, kNonZero };

  std::string_view name;
  std::string_view default_value;
  Domain domain;
};

struct Activation {
  size_t index;  // In Activations().
  std::string_view name;
  std::string_view summary;
  OutputRange range;
  std::vector<ActivationAttribute> attributes;
  std::string_view formula;  // A function body in the dialect that shaders share.
};

std::span<const Activation> Activations();

// An activation with values for its attributes.
struct ActivationStep {
  static constexpr size_t kMaxAttributes = 2;

  const Activation* activation = nullptr;
  std::array<float, kMaxAttributes> attributes{};
};

}  // namespace opserve::kernels
