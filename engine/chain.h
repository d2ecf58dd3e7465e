#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string>
#include <vector>

#include "engine/boxes.h"
#include "engine/model.h"
#include "engine/tensor.h"
#include "kernels/stage.h"

namespace opserve {

// A model checked against its inputs' metadata: all that is known without reading an element.
class Chain {
 public:
  // `inputs` may come in any order. Errors name the input or attribute at fault.
  static absl::StatusOr<Chain> Bind(const Model& model, std::span<const TensorInfo> inputs);

  // A quantized output has its scale and zero point set. For nms and detect, the first dimension is
  // the most that it can be.
  std::span<const TensorInfo> outputs() const { return outputs_; }

  // What Lower and the back ends hold besides the inputs and outputs, where that can outgrow them.
  size_t working_bytes() const;

  // What the CPU would hold besides, for very long lines.
  size_t scratch_bytes() const;

  // Equal for chains that need the same kernels, and so can share a launch.
  const std::string& key() const { return key_; }

  // Completes the kernels' arguments with what takes time or needs the data: tables, and the bins
  // of boxes, which it checks. `inputs` are the tensors whose metadata was bound, in the declared
  // order.
  absl::StatusOr<std::vector<kernels::Stage>> Lower(std::span<const Tensor> inputs) const;

 private:
  Chain() = default;

  absl::Status BindSuppression(const Model& model, std::span<const TensorInfo* const> inputs);
  absl::Status BindSteps(const Model& model, std::span<const TensorInfo* const> inputs);

  std::vector<kernels::Stage> stages_;
  BoxFormat box_format_ = BoxFormat::kCorners;
  std::vector<TensorInfo> outputs_;
  std::string key_;
};

}  // namespace opserve
