// Checks one operator that is not an activation against the shape that reaches it.
#pragma once

#include <absl/status/statusor.h>

#include <optional>

#include "engine/model.h"
#include "engine/tensor.h"
#include "kernels/stage.h"

namespace opserve {

struct Bound {
  kernels::Operation operation;
  Shape shape;  // Of each of its outputs.
  std::optional<DataType> indices;
};

// For any step that takes `x`. `rois` is null unless the chain has a roi_ step.
absl::StatusOr<Bound> BindStep(const Model::Step& step, const Shape& x, const TensorInfo* rois);

// `classes` may be null.
absl::StatusOr<Bound> BindNms(const Model::Step& step, const TensorInfo& boxes,
                              const TensorInfo& scores, const TensorInfo* classes);

// What `index_dtype` says, for a selection.
DataType IndexTypeOf(const Model::Step& step);

}  // namespace opserve
