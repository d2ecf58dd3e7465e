// Attributes as callers give them, and the rules that turn them into checked values.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace opserve {

// Inline attributes arrive as text; request parameters as any of these.
using AttributeValue = std::variant<bool, int64_t, double, std::string>;

struct Attribute {
  std::string name;
  AttributeValue value;
};

enum class AttributeKind : uint8_t {
  kNumber,  // Infinities included.
  kFinite,
  kNonZero,
  kPositive,
  kInteger,
  kCount,      // An integer of at least 1.
  kLimit,      // The same, or "all". One past int32 means all too.
  kThreshold,  // A kNumber, or "none", which gives NaN.
  kFraction,   // From 0 to 1, and not rounded to float32.
  kBool,
  kChoice,
};

struct AttributeSpec {
  std::string_view name;
  AttributeKind kind = AttributeKind::kFinite;
  std::string_view default_value;  // As it would be written inline; empty if there is none.
  bool required = false;
  std::vector<std::string_view> choices;
  std::string_view why_required;

  // What the attribute takes, in words: "a positive number".
  std::string Accepts() const;

  // The value as a number: a real rounded to float32, an int32, 0 or 1, or the index of a choice.
  absl::StatusOr<double> Check(const AttributeValue& value) const;
};

// Checked values for a list of attributes.
class AttributeValues {
 public:
  explicit AttributeValues(std::span<const AttributeSpec> specs)
      : specs_(specs), values_(specs.size()) {}

  std::span<const AttributeSpec> specs() const { return specs_; }
  bool Has(std::string_view name) const { return IndexOf(name) < specs_.size(); }

  // The methods below require a name that the list has.

  // Refuses a value that the spec does not accept, and a second value.
  absl::Status Set(std::string_view name, const AttributeValue& value);

  std::optional<double> Given(std::string_view name) const { return values_[IndexOf(name)]; }

  // The given value, else the default, else an error.
  absl::StatusOr<double> Get(std::string_view name) const;

 private:
  size_t IndexOf(std::string_view name) const;

  std::span<const AttributeSpec> specs_;
  absl::InlinedVector<std::optional<double>, 6> values_;
};

}  // namespace opserve
