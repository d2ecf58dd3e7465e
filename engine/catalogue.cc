#include "engine/catalogue.h"

#include <algorithm>

#include "engine/spelling.h"
#include "engine/status.h"

namespace opserve {
namespace {

using enum AttributeKind;

// What other libraries call our operators, where spelling would suggest a wrong one.
using OtherName = std::pair<std::string_view, std::string_view>;
constexpr auto kOtherNames = std::to_array<OtherName>({{"logistic", "sigmoid"},
                                                       {"swish", "silu"},
                                                       {"soft_relu", "softplus"},
                                                       {"bounded_relu", "clip"},
                                                       {"lu_bounded_relu", "clip"},
                                                       {"clamp", "clip"}});

AttributeKind KindOf(kernels::ActivationAttribute::Domain domain) {
  if (domain == kernels::ActivationAttribute::kNumber) return kNumber;
  return domain == kernels::ActivationAttribute::kNonZero ? kNonZero : kFinite;
}

OperatorSpec Describe(const kernels::Activation& activation) {
  OperatorSpec spec = {.name = activation.name,
                       .summary = activation.summary,
                       .range = activation.range,
                       .activation = &activation};
  for (const auto& [name, default_value, domain] : activation.attributes) {
    spec.attributes.push_back({name, KindOf(domain), default_value});
  }
  return spec;
}

std::vector<OperatorSpec> MakeCatalogue() {
  std::vector<OperatorSpec> specs;
  for (const kernels::Activation& activation : kernels::Activations()) {
    specs.push_back(Describe(activation));
  }

  const std::vector<AttributeSpec> softmax_attributes = {{"axis", kInteger, "-1"},
                                                         {"beta", kPositive, "1"}};
  specs.push_back({.name = "softmax",
                   .summary = "the softmax of beta * x along an axis; bit-exact in 8 bits",
                   .kind = OperatorKind::kSoftmax,
                   .attributes = softmax_attributes,
                   .range = kernels::OutputRange::kUnit});
  specs.push_back({.name = "log_softmax",
                   .summary = "ln(softmax(x))",
                   .kind = OperatorKind::kLogSoftmax,
                   .attributes = softmax_attributes,
                   .range = kernels::OutputRange::kLogProbability});
  specs.push_back({.name = "roi_pool",
                   .summary = "the maximum of each bin of each box on a feature map",
                   .kind = OperatorKind::kRoiPool,
                   .attributes = {{.name = "pooled_h", .kind = kCount, .required = true},
                                  {.name = "pooled_w", .kind = kCount, .required = true},
                                  {"spatial_scale", kPositive, "1"},
                                  {"variant", kChoice, "caffe", false, {"caffe", "arm"}},
                                  {"layout", kChoice, "nchw", false, {"nchw", "nhwc"}}},
                   .inputs = {"x", "rois"},
                   .range = kernels::OutputRange::kUnchanged});
  return specs;
}

}  // namespace

std::span<const OperatorSpec> Catalogue() {
  static const std::vector<OperatorSpec> specs = MakeCatalogue();
  return specs;
}

std::span<const AttributeSpec> ChainAttributes() {
  static const std::vector<AttributeSpec> specs = [] {
    std::vector<std::string_view> types;
    types.reserve(kValueTypes.size());
    for (const DataType type : kValueTypes) types.push_back(NameOf(type));
    return std::vector<AttributeSpec>{
        {.name = "x_dtype", .kind = kChoice, .choices = types},
        {"x_scale", kPositive},
        {"x_zero_point", kInteger},
        {.name = "y_dtype", .kind = kChoice, .choices = types},
        {"y_scale", kPositive},
        {"y_zero_point", kInteger},
    };
  }();
  return specs;
}

absl::StatusOr<const OperatorSpec*> FindOperator(std::string_view name) {
  const std::span<const OperatorSpec> specs = Catalogue();
  const auto found = std::ranges::find(specs, name, &OperatorSpec::name);
  if (found != specs.end()) return &*found;

  std::vector<std::string_view> names;
  for (const OperatorSpec& spec : specs) names.push_back(spec.name);
  const auto* other = std::ranges::find(kOtherNames, name, &OtherName::first);
  return Error(absl::StatusCode::kNotFound,
               "unknown operator {}; the nearest is '{}', and `opserve ops` lists them all",
               Quote(name), other != kOtherNames.end() ? other->second : Nearest(name, names));
}

}  // namespace opserve
