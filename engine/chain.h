#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "engine/boxes.h"
#include "engine/model.h"
#include "engine/tensor.h"
#include "kernels/stage.h"

namespace opserve {

// A model checked against its inputs' metadata: all that is known without reading an element.
// Copies are cheap.
class Chain {
 public:
  // `inputs` may come in any order. Errors name the input or attribute at fault.
  static absl::StatusOr<Chain> Bind(const Model& model, std::span<const TensorInfo> inputs);

  // In the declared order, so `x` first.
  std::span<const TensorInfo> inputs() const { return facts_->inputs; }

  // A quantized output has its scale and zero point set. For nms and detect, the first dimension is
  // the most that it can be.
  std::span<const TensorInfo> outputs() const { return facts_->outputs; }

  size_t input_bytes() const { return facts_->input_bytes; }
  size_t output_bytes() const { return facts_->output_bytes; }

  // What Lower and the back ends hold besides the inputs and outputs, where that can outgrow them.
  size_t working_bytes() const { return facts_->working_bytes; }

  // All of those, and what the CPU would hold besides for very long lines.
  size_t bytes() const {
    return input_bytes() + output_bytes() + working_bytes() + facts_->scratch_bytes;
  }

  // Equal for chains that need the same kernels, and so can share a launch.
  const std::string& key() const { return facts_->key; }

  // True for a chain of activations, whose y may be its x.
  bool elementwise() const { return facts_->stages.front().elementwise(); }

  // True for nms and detect, which may leave the end of their output unwritten.
  bool variable_length() const {
    return std::holds_alternative<kernels::Suppression>(facts_->stages.back().operation);
  }

  // Whether the outputs are safe in memory that another process can read and change.
  bool can_share_outputs() const;

  // Completes the kernels' arguments with what needs the data, such as the bins of boxes, which it
  // checks. `inputs` are the tensors whose metadata was bound, in the declared order.
  absl::StatusOr<std::vector<kernels::Stage>> Lower(std::span<const Tensor> inputs) const;

 private:
  struct Facts {
    absl::Status BindSuppression(const Model& model, std::span<const TensorInfo* const> given);
    absl::Status BindSteps(const Model& model, std::span<const TensorInfo* const> given);
    void CountBytes();

    std::vector<kernels::Stage> stages;
    BoxFormat box_format = BoxFormat::kCorners;
    std::vector<TensorInfo> inputs;
    std::vector<TensorInfo> outputs;
    std::string key;
    size_t input_bytes = 0;
    size_t output_bytes = 0;
    size_t working_bytes = 0;
    size_t scratch_bytes = 0;
  };

  explicit Chain(Facts facts) : facts_(std::make_shared<Facts>(std::move(facts))) {}

  std::shared_ptr<const Facts> facts_;
};

}  // namespace opserve
