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

AttributeSpec Required(std::string_view name, AttributeKind kind) {
  return {.name = name, .kind = kind, .required = true};
}

// The first choice is the default.
AttributeSpec Choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  return {.name = name, .kind = kChoice, .default_value = *choices.begin(), .choices = choices};
}

void AddRegionOperators(std::vector<OperatorSpec>& specs) {
  const AttributeSpec pooled_h = Required("pooled_h", kCount);
  const AttributeSpec pooled_w = Required("pooled_w", kCount);
  const AttributeSpec spatial_scale = {"spatial_scale", kPositive, "1"};
  const AttributeSpec layout = Choice("layout", {"nchw", "nhwc"});
  AttributeSpec aligned = Required("aligned", kBool);
  aligned.why_required = ". It has no default, since torchvision's is false and ONNX's is true";
  specs.push_back({.name = "roi_pool",
                   .summary = "the maximum of each bin of each box on a feature map",
                   .kind = OperatorKind::kRoiPool,
                   .attributes = {pooled_h, pooled_w, spatial_scale,
                                  Choice("variant", {"caffe", "arm"}), layout},
                   .inputs = {"x", "rois"},
                   .range = kernels::OutputRange::kUnchanged});
  specs.push_back(
      {.name = "roi_align",
       .summary = "the mean of bilinear samples in each bin of each box on a feature map",
       .kind = OperatorKind::kRoiAlign,
       .attributes =
           {pooled_h, pooled_w, aligned, spatial_scale, {"sampling_ratio", kInteger, "0"}, layout},
       .inputs = {"x", "rois"},
       .range = kernels::OutputRange::kUnchanged});
  specs.push_back({.name = "resize",
                   .summary = "a feature map scaled bilinearly",
                   .kind = OperatorKind::kResize,
                   .attributes = {Required("height", kCount),
                                  Required("width", kCount),
                                  {"align_corners", kBool, "false"},
                                  layout},
                   .range = kernels::OutputRange::kUnchanged});
}

void AddSelectionOperators(std::vector<OperatorSpec>& specs) {
  const AttributeSpec axis = {"axis", kInteger, "-1"};
  const AttributeSpec index_dtype = Choice("index_dtype", {"INT64", "INT32", "UINT8"});
  const AttributeSpec iou_threshold = Required("iou_threshold", kFraction);
  specs.push_back(
      {.name = "top_k",
       .summary = "the k largest values along an axis, sorted, and their indices",
       .kind = OperatorKind::kTopK,
       .attributes = {Required("k", kLimit), axis, {"largest", kBool, "true"}, index_dtype},
       .outputs = {"values", "indices"},
       .range = kernels::OutputRange::kUnchanged});
  specs.push_back({.name = "argmax",
                   .summary = "the index of the largest value along an axis",
                   .kind = OperatorKind::kArgmax,
                   .attributes = {axis, index_dtype},
                   .outputs = {"indices"}});
  specs.push_back(
      {.name = "nms",
       .summary = "the boxes that no better box of their class overlaps; classes is optional",
       .kind = OperatorKind::kNms,
       .attributes = {iou_threshold,
                      {"score_threshold", kThreshold, "none"},
                      {"max_output", kLimit, "all"},
                      Choice("box_format", {"xyxy", "xywh", "cxcywh"})},
       .inputs = {"boxes", "scores", "classes"},
       .outputs = {"indices"}});
  specs.push_back(
      {.name = "detect",
       .summary = "a YOLO head's boxes after nms: batch, x1, y1, x2, y2, score, class",
       .kind = OperatorKind::kDetect,
       .attributes =
           {{.name = "head", .kind = kChoice, .required = true, .choices = {"yolov8", "yolov5"}},
            Required("score_threshold", kThreshold),
            iou_threshold,
            {"max_output", kLimit, "300"},
            {"class_agnostic", kBool, "false"}},
       .outputs = {"detections"}});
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
  AddRegionOperators(specs);
  AddSelectionOperators(specs);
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
