#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string>
#include <vector>

#include "engine/model.h"
#include "engine/tensor.h"
#include "kernels/stage.h"

namespace opserve {

// A model checked against its inputs' metadata: all that is known without reading an element.
class Chain {
 public:
  // `inputs` may come in any order. Errors name the input or attribute at fault.
  static absl::StatusOr<Chain> Bind(const Model& model, std::span<const TensorInfo> inputs);

  // An integer output has its scale and zero point set.
  std::span<const TensorInfo> outputs() const { return outputs_; }

  // What Lower and the back ends hold besides the inputs and outputs, where that can outgrow them.
  size_t working_bytes() const;

  // Equal for chains that need the same kernels, and so can share a launch.
  const std::string& key() const { return key_; }

  // Completes the kernels' arguments with what takes time or needs the data: tables, and the bins
  // of boxes, which it checks. `inputs` are the tensors whose metadata was bound, `x` first.
  absl::StatusOr<kernels::Stage> Lower(std::span<const Tensor> inputs) const;

 private:
  Chain() = default;

  kernels::Stage stage_;
  std::vector<TensorInfo> outputs_;
  std::string key_;
};

}  // namespace opserve
