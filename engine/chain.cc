#include "engine/chain.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "engine/boxes.h"
#include "engine/encodings.h"
#include "engine/status.h"
#include "kernels/tables.h"

namespace opserve {
namespace {

using kernels::Encoding;

// What binding an operator gives.
struct Bound {
  kernels::Operation operation;
  Shape shape;
};

// The inputs in the order that the model declares them.
absl::StatusOr<std::vector<const TensorInfo*>> MatchInputs(const Model& model,
                                                           std::span<const TensorInfo> inputs) {
  const std::vector<TensorInfo> declared = model.DeclaredInputs();
  std::vector<const TensorInfo*> matched(declared.size());
  for (const TensorInfo& input : inputs) {
    const size_t place =
        std::ranges::find(declared, input.name, &TensorInfo::name) - declared.begin();
    if (place == declared.size()) {
      std::vector<std::string_view> names(declared.size());
      std::ranges::transform(declared, names.begin(), &TensorInfo::name);
      return Invalid("unknown input {}; {} takes '{}'", Quote(input.name), model.Label(),
                     fmt::join(names, "' and '"));
    }
    if (matched[place] != nullptr) return Invalid("input '{}' is given twice", input.name);
    RETURN_IF_ERROR(input.CheckShape());
    matched[place] = &input;
  }
  for (size_t place = 0; place < declared.size(); ++place) {
    if (matched[place] == nullptr) {
      return Invalid("{} needs the input '{}'", model.Label(), declared[place].name);
    }
  }
  return matched;
}

absl::StatusOr<Bound> BindActivations(const Model& model, const TensorInfo& x) {
  kernels::Elementwise op = {.count = x.elements()};
  for (const auto& [spec, values] : model.steps()) {
    if (spec->kind != OperatorKind::kActivation) {
      return Error(absl::StatusCode::kUnimplemented,
                   "only activations can be chained; call {} on its own", spec->name);
    }
    kernels::ActivationStep& step =
        op.steps.emplace_back(kernels::ActivationStep{spec->activation});
    for (size_t i = 0; i < spec->attributes.size(); ++i) {
      ASSIGN_OR_RETURN(const double value, values.Get(spec->attributes[i].name));
      step.attributes[i] = static_cast<float>(value);
    }
  }
  return Bound{std::move(op), x.shape};
}

absl::StatusOr<kernels::Lines> LinesAlong(const Shape& shape, int64_t axis) {
  const int64_t rank = std::max<int64_t>(std::ssize(shape), 1);  // A scalar is a line of one.
  if (axis < -rank || axis >= rank) {
    return Invalid("attribute 'axis' is {}, but input 'x' has shape {}; expected {} to {}", axis,
                   ToString(shape), -rank, rank - 1);
  }
  const int64_t along = (axis + rank) % rank;
  kernels::Lines lines = {1, 1, 1};
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    (i < along ? lines.outer : (i == along ? lines.length : lines.inner)) *= shape[i];
  }
  return lines;
}

absl::StatusOr<Bound> BindSoftmax(const Model::Step& step, const TensorInfo& x,
                                  const Encoding& from, const Encoding& to) {
  ASSIGN_OR_RETURN(const double axis, step.values.Get("axis"));
  ASSIGN_OR_RETURN(const double beta, step.values.Get("beta"));
  ASSIGN_OR_RETURN(const kernels::Lines lines, LinesAlong(x.shape, static_cast<int64_t>(axis)));
  const bool log = step.spec->kind == OperatorKind::kLogSoftmax;
  if (log || SizeOf(from.type) != 1 || to != UnitEncoding(from.type)) {
    return Bound{kernels::Softmax{lines, static_cast<float>(beta), log}, x.shape};
  }
  const double exponent_step = beta * from.scale;
  if (exponent_step < kernels::kMinFixedPointStep) {
    return Invalid("beta * x_scale is {:g}; the 8-bit softmax needs at least 2^-26", exponent_step);
  }
  return Bound{kernels::FixedPointSoftmax{lines, kernels::MakeExpTable(exponent_step)}, x.shape};
}

absl::StatusOr<Bound> BindRoiPool(const Model::Step& step, const TensorInfo& x,
                                  const TensorInfo& rois) {
  ASSIGN_OR_RETURN(const double pooled_h, step.values.Get("pooled_h"));
  ASSIGN_OR_RETURN(const double pooled_w, step.values.Get("pooled_w"));
  ASSIGN_OR_RETURN(const double spatial_scale, step.values.Get("spatial_scale"));
  ASSIGN_OR_RETURN(const double variant, step.values.Get("variant"));
  ASSIGN_OR_RETURN(const double layout, step.values.Get("layout"));
  const bool last = layout == 1;
  const auto too_long = [](int64_t side) { return side > std::numeric_limits<int32_t>::max(); };
  if (x.shape.size() != 4 || std::ranges::any_of(x.shape, too_long)) {
    return Invalid("input 'x' has shape {}; roi_pool expects {}, each below 2^31",
                   ToString(x.shape), last ? "[N, H, W, C]" : "[N, C, H, W]");
  }
  RETURN_IF_ERROR(CheckBoxes(rois));

  const kernels::RoiPool op = {
      .images = x.shape[0],
      .channels = x.shape[last ? 3 : 1],
      .height = x.shape[last ? 1 : 2],
      .width = x.shape[last ? 2 : 3],
      .pooled_h = static_cast<int64_t>(pooled_h),
      .pooled_w = static_cast<int64_t>(pooled_w),
      .spatial_scale = static_cast<float>(spatial_scale),
      .variant = variant == 1 ? kernels::RoiVariant::kArm : kernels::RoiVariant::kCaffe,
      .channels_last = last,
      .boxes = rois.shape[0]};
  return Bound{op, last ? Shape{op.boxes, op.pooled_h, op.pooled_w, op.channels}
                        : Shape{op.boxes, op.channels, op.pooled_h, op.pooled_w}};
}

absl::StatusOr<Bound> BindSteps(const Model& model, std::span<const TensorInfo* const> inputs,
                                const Encoding& from, const Encoding& to) {
  const Model::Step& step = model.steps().front();
  if (model.steps().size() > 1 || step.spec->kind == OperatorKind::kActivation) {
    return BindActivations(model, *inputs[0]);
  }
  if (step.spec->kind == OperatorKind::kRoiPool) return BindRoiPool(step, *inputs[0], *inputs[1]);
  return BindSoftmax(step, *inputs[0], from, to);
}

}  // namespace

absl::StatusOr<Chain> Chain::Bind(const Model& model, std::span<const TensorInfo> inputs) {
  ASSIGN_OR_RETURN(const auto matched, MatchInputs(model, inputs));
  ASSIGN_OR_RETURN(const Encoding from, InputEncoding(model, *matched[0]));
  ASSIGN_OR_RETURN(const Encoding to, OutputEncoding(model, from));
  ASSIGN_OR_RETURN(Bound bound, BindSteps(model, matched, from, to));

  TensorInfo y = {"y", to.type, std::move(bound.shape)};
  RETURN_IF_ERROR(y.CheckShape());
  if (IsInteger(to.type)) {
    y.scale = to.scale;
    y.zero_point = to.zero_point;
  }

  Chain chain;
  chain.key_ = fmt::format("{} {} {} {}", model.Label(), NameOf(from.type), NameOf(to.type),
                           bound.operation.index());
  chain.stage_ = {std::move(bound.operation), from, to};
  chain.outputs_.push_back(std::move(y));
  return chain;
}

size_t Chain::working_bytes() const {
  const auto* pool = std::get_if<kernels::RoiPool>(&stage_.operation);
  if (pool == nullptr || stage_.y_bytes() == 0) return 0;
  return pool->boxes * (pool->pooled_h + pool->pooled_w) * sizeof(kernels::CellRange);
}

absl::StatusOr<kernels::Stage> Chain::Lower(std::span<const Tensor> inputs) const {
  kernels::Stage stage = stage_;
  if (const auto* op = std::get_if<kernels::Elementwise>(&stage_.operation)) {
    if (SizeOf(stage.x.type) == 1) stage.operation = kernels::Tabulate(*op, stage.x, stage.y);
  } else if (auto* pool = std::get_if<kernels::RoiPool>(&stage.operation)) {
    ASSIGN_OR_RETURN(const std::vector<kernels::Box> boxes, ReadBoxes(inputs[1], *pool));
    // Only y's size bounds the number of bins, and it does not once there are no channels.
    if (stage.y_bytes() > 0) {
      pool->bins = std::make_shared<kernels::RoiBins>(kernels::ComputeBins(*pool, boxes));
    }
  }
  return stage;
}

}  // namespace opserve
