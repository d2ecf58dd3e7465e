#include "engine/attribute.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>

#include "engine/status.h"

namespace opserve {
namespace {

constexpr double kMaxInt32 = std::numeric_limits<int32_t>::max();

std::string Show(const AttributeValue& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return Quote(*text);
  return std::visit([](const auto& other) { return fmt::format("{}", other); }, value);
}

std::optional<double> ToNumber(const AttributeValue& value) {
  if (const auto* real = std::get_if<double>(&value)) return *real;
  if (const auto* integer = std::get_if<int64_t>(&value)) return static_cast<double>(*integer);
  const auto* text = std::get_if<std::string>(&value);
  double number = 0;
  if (text != nullptr && absl::SimpleAtod(*text, &number)) return number;
  return std::nullopt;
}

std::optional<double> ToChoice(const AttributeValue& value,
                               std::span<const std::string_view> choices) {
  const auto* text = std::get_if<std::string>(&value);
  if (text == nullptr) return std::nullopt;
  const auto found = std::ranges::find(
      choices, absl::AsciiStrToLower(absl::StripAsciiWhitespace(*text)),
      [](std::string_view choice) { return absl::AsciiStrToLower(std::string(choice)); });
  if (found == choices.end()) return std::nullopt;
  return found - choices.begin();
}

bool IsWord(const AttributeValue& value, std::string_view word) {
  return ToChoice(value, {&word, 1}).has_value();
}

std::optional<double> ToTruth(const AttributeValue& value) {
  if (const auto* truth = std::get_if<bool>(&value)) return *truth ? 1 : 0;
  return ToChoice(value, std::array<std::string_view, 2>{"false", "true"});
}

std::optional<double> Restrict(AttributeKind kind, double number) {
  const auto real = static_cast<float>(number);
  const bool whole = std::abs(number) <= kMaxInt32 && number == std::floor(number);
  const auto when = [](bool valid, double result) {
    return valid ? std::optional(result) : std::nullopt;
  };
  switch (kind) {
    case AttributeKind::kLimit:
      return when(number >= 1 && number == std::floor(number), std::min(number, kMaxInt32));
    case AttributeKind::kThreshold:
    case AttributeKind::kNumber:
      return when(!std::isnan(real), real);
    case AttributeKind::kFinite:
      return when(std::isfinite(real), real);
    case AttributeKind::kNonZero:
      return when(std::isnormal(real), real);
    case AttributeKind::kPositive:
      return when(std::isnormal(real) && real > 0, real);
    case AttributeKind::kInteger:
      return when(whole, number);
    case AttributeKind::kCount:
      return when(whole && number >= 1, number);
    case AttributeKind::kFraction:
      return when(number >= 0 && number <= 1, number);
    case AttributeKind::kBool:
      return when(number == 0 || number == 1, number);
    case AttributeKind::kChoice:
      break;
  }
  return std::nullopt;
}

}  // namespace

std::string AttributeSpec::Accepts() const {
  switch (kind) {
    case AttributeKind::kNumber:
      return "a number, inf or -inf";
    case AttributeKind::kFinite:
      return "a finite float32 number";
    case AttributeKind::kNonZero:
      return "a float32 number other than 0, from 1.2e-38 in magnitude";
    case AttributeKind::kPositive:
      return "a positive float32 number, from 1.2e-38";
    case AttributeKind::kInteger:
      return "a 32-bit integer";
    case AttributeKind::kCount:
      return "a positive 32-bit integer";
    case AttributeKind::kFraction:
      return "a number from 0 to 1";
    case AttributeKind::kLimit:
      return "a positive integer, or all";
    case AttributeKind::kThreshold:
      return "a number, or none";
    case AttributeKind::kBool:
      return "true or false";
    case AttributeKind::kChoice:
      break;
  }
  return fmt::format("one of {}", fmt::join(choices, ", "));
}

absl::StatusOr<double> AttributeSpec::Check(const AttributeValue& value) const {
  std::optional<double> checked;
  if (kind == AttributeKind::kChoice) {
    checked = ToChoice(value, choices);
  } else if (kind == AttributeKind::kLimit && IsWord(value, "all")) {
    checked = kMaxInt32;
  } else if (kind == AttributeKind::kThreshold && IsWord(value, "none")) {
    checked = NAN;
  } else if (const std::optional<double> truth = ToTruth(value);
             truth && kind == AttributeKind::kBool) {
    checked = truth;
  } else if (const std::optional<double> number = ToNumber(value)) {
    checked = Restrict(kind, *number);
  }
  if (!checked) return Invalid("attribute '{}' is {}; expected {}", name, Show(value), Accepts());
  return *checked;
}

absl::Status AttributeValues::Set(std::string_view name, const AttributeValue& value) {
  const size_t index = IndexOf(name);
  if (values_[index]) return Invalid("attribute '{}' is given twice", name);
  ASSIGN_OR_RETURN(values_[index], specs_[index].Check(value));
  return absl::OkStatus();
}

absl::StatusOr<double> AttributeValues::Get(std::string_view name) const {
  const size_t index = IndexOf(name);
  if (const std::optional<double> value = values_[index]) return *value;
  const AttributeSpec& spec = specs_[index];
  if (spec.default_value.empty()) {
    return Invalid("attribute '{}' is missing; expected {}{}", name, spec.Accepts(),
                   spec.why_required);
  }
  return spec.Check(std::string(spec.default_value));
}

size_t AttributeValues::IndexOf(std::string_view name) const {
  return std::ranges::find(specs_, name, &AttributeSpec::name) - specs_.begin();
}

}  // namespace opserve
