#include "engine/binding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "engine/boxes.h"
#include "engine/status.h"

namespace opserve {
namespace {

using kernels::Suppression;

constexpr int64_t kMaxInt32 = std::numeric_limits<int32_t>::max();

// These read an attribute that has a default, or that BindStep has found to be given.
double Real(const Model::Step& step, std::string_view name) {
  return step.values.Get(name).value_or(0);
}
int64_t Whole(const Model::Step& step, std::string_view name) {
  return static_cast<int64_t>(Real(step, name));
}
bool Flag(const Model::Step& step, std::string_view name) { return Real(step, name) == 1; }

absl::Status CheckRequired(const Model::Step& step) {
  for (const AttributeSpec& attribute : step.spec->attributes) {
    if (attribute.required) RETURN_IF_ERROR(step.values.Get(attribute.name).status());
  }
  return absl::OkStatus();
}

// A scalar is a line of one.
absl::StatusOr<int64_t> AxisOf(const Model::Step& step, const Shape& shape) {
  const int64_t axis = Whole(step, "axis");
  const int64_t rank = std::max<int64_t>(std::ssize(shape), 1);
  if (axis < -rank || axis >= rank) {
    return Invalid("attribute 'axis' is {}, but input 'x' has shape {}; expected {} to {}", axis,
                   ToString(shape), -rank, rank - 1);
  }
  return (axis + rank) % rank;
}

kernels::Lines LinesAlong(const Shape& shape, int64_t axis) {
  kernels::Lines lines = {1, 1, 1};
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    (i < axis ? lines.outer : (i == axis ? lines.length : lines.inner)) *= shape[i];
  }
  return lines;
}

absl::StatusOr<Bound> BindSoftmax(const Model::Step& step, const Shape& x) {
  ASSIGN_OR_RETURN(const int64_t axis, AxisOf(step, x));
  return Bound{kernels::Softmax{LinesAlong(x, axis), static_cast<float>(Real(step, "beta")),
                                step.spec->kind == OperatorKind::kLogSoftmax},
               x};
}

absl::StatusOr<Bound> BindSelection(const Model::Step& step, const Shape& x) {
  ASSIGN_OR_RETURN(const int64_t axis, AxisOf(step, x));
  kernels::Selection op = {LinesAlong(x, axis)};
  const DataType indices = IndexTypeOf(step);
  const int64_t most = indices == DataType::kUint8 ? 256 : kMaxInt32;
  if (op.lines.length > most) {
    return Invalid("axis {} of shape {} is too long for index_dtype {}; the most is {}", axis,
                   ToString(x), NameOf(indices), most);
  }

  Shape shape = x;
  if (step.spec->kind == OperatorKind::kTopK) {
    op.k = std::min(Whole(step, "k"), op.lines.length);
    op.largest = Flag(step, "largest");
    if (!x.empty()) shape[axis] = op.k;
  } else {
    if (op.lines.length == 0) {
      return Invalid("axis {} of shape {} is empty, so it has no argmax", axis, ToString(x));
    }
    op.values = kernels::Selection::Values::kNone;
    if (!x.empty()) shape.erase(shape.begin() + axis);
  }
  return Bound{op, shape, indices};
}

absl::StatusOr<Bound> BindPooling(const Model::Step& step, const Shape& x, const TensorInfo* rois) {
  const bool last = Flag(step, "layout");
  if (x.size() != 4 || std::ranges::max(x) > kMaxInt32) {
    return Invalid("input 'x' has shape {}; {} expects {}, each below 2^31", ToString(x),
                   step.spec->name, last ? "[N, H, W, C]" : "[N, C, H, W]");
  }
  kernels::Pooling op = {.images = x[0],
                         .channels = x[last ? 3 : 1],
                         .height = x[last ? 1 : 2],
                         .width = x[last ? 2 : 3],
                         .channels_last = last};
  if (step.spec->kind == OperatorKind::kResize) {
    if (op.cells() == 0 && op.images * op.channels > 0) {
      return Invalid("input 'x' has shape {}; resize needs at least one cell", ToString(x));
    }
    op.rule = kernels::BinRule::kResize;
    op.pooled_h = Whole(step, "height");
    op.pooled_w = Whole(step, "width");
    op.aligned = Flag(step, "align_corners");
    op.boxes = op.images;
  } else {
    RETURN_IF_ERROR(CheckBoxes(*rois));
    op.pooled_h = Whole(step, "pooled_h");
    op.pooled_w = Whole(step, "pooled_w");
    op.spatial_scale = static_cast<float>(Real(step, "spatial_scale"));
    op.boxes = rois->shape[0];
    if (step.spec->kind == OperatorKind::kRoiPool) {
      op.rule = Flag(step, "variant") ? kernels::BinRule::kArm : kernels::BinRule::kCaffe;
    } else {
      op.rule = kernels::BinRule::kAlign;
      op.aligned = Flag(step, "aligned");
      op.sampling_ratio = Whole(step, "sampling_ratio");  // As in torchvision, -1 means 0.
    }
  }
  return Bound{op, last ? Shape{op.boxes, op.pooled_h, op.pooled_w, op.channels}
                        : Shape{op.boxes, op.channels, op.pooled_h, op.pooled_w}};
}

Suppression SuppressionOf(const Model::Step& step, int64_t anchors) {
  Suppression op = {.anchors = anchors,
                    .capacity = std::min(Whole(step, "max_output"), anchors),
                    .iou_threshold = Real(step, "iou_threshold")};
  const double threshold = Real(step, "score_threshold");
  if (!std::isnan(threshold)) op.score_threshold = static_cast<float>(threshold);
  return op;
}

absl::StatusOr<Bound> BindDetect(const Model::Step& step, const Shape& x) {
  const bool v5 = Flag(step, "head");
  const int64_t box_fields = v5 ? 5 : 4;
  if (x.size() != 3 || x[v5 ? 2 : 1] <= box_fields || std::ranges::max(x) > kMaxInt32) {
    return Invalid("input 'x' has shape {}; head={} expects {}, with at least one class",
                   ToString(x), v5 ? "yolov5" : "yolov8", v5 ? "[B, A, 5 + C]" : "[B, 4 + C, A]");
  }
  Suppression op = SuppressionOf(step, x[v5 ? 1 : 2]);
  op.source = v5 ? Suppression::Source::kYoloV5 : Suppression::Source::kYoloV8;
  op.images = x[0];
  op.classes = x[v5 ? 2 : 1] - box_fields;
  op.class_agnostic = Flag(step, "class_agnostic");
  return Bound{op, {op.images * op.capacity, Suppression::kRowLength}};
}

}  // namespace

absl::StatusOr<Bound> BindStep(const Model::Step& step, const Shape& x, const TensorInfo* rois) {
  RETURN_IF_ERROR(CheckRequired(step));
  switch (step.spec->kind) {
    case OperatorKind::kSoftmax:
    case OperatorKind::kLogSoftmax:
      return BindSoftmax(step, x);
    case OperatorKind::kTopK:
    case OperatorKind::kArgmax:
      return BindSelection(step, x);
    case OperatorKind::kDetect:
      return BindDetect(step, x);
    default:
      return BindPooling(step, x, rois);
  }
}

absl::StatusOr<Bound> BindNms(const Model::Step& step, const TensorInfo& boxes,
                              const TensorInfo& scores, const TensorInfo* classes) {
  RETURN_IF_ERROR(CheckRequired(step));
  if (boxes.shape.size() != 2 || boxes.shape[1] != 4 || boxes.shape[0] > kMaxInt32) {
    return Invalid("input 'boxes' has shape {}; expected [N, 4]", ToString(boxes.shape));
  }
  for (const TensorInfo* input : {&boxes, &scores, classes}) {
    if (input == nullptr) continue;
    if (input != &boxes && input->shape != Shape{boxes.shape[0]}) {
      return Invalid("input '{}' has shape {}; expected [{}], one for each box", input->name,
                     ToString(input->shape), boxes.shape[0]);
    }
    if (input == classes ? !IsInteger(input->type) : !IsFloat(input->type)) {
      return Invalid("input '{}' is {}; expected {} type", input->name, NameOf(input->type),
                     input == classes ? "an integer" : "a float");
    }
    if (input->scale || input->zero_point) {
      return Invalid("input '{}' takes no scale or zero point", input->name);
    }
  }
  const Suppression op = SuppressionOf(step, boxes.shape[0]);
  return Bound{op, {op.capacity}, DataType::kInt64};
}

DataType IndexTypeOf(const Model::Step& step) {
  constexpr std::array kTypes = {DataType::kInt64, DataType::kInt32, DataType::kUint8};
  return kTypes[step.values.Has("index_dtype") ? Whole(step, "index_dtype") : 0];
}

}  // namespace opserve
