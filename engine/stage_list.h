#pragma once

#include <vector>

#include "engine/binding.h"
#include "kernels/stage.h"

namespace opserve {

// Fuses a chain's steps into as few stages as it can. Activations go into the loads or stores of
// the neighbouring stage, a softmax into the selection after it, and a resize into an argmax over
// channels.
class StageList {
 public:
  void Add(const kernels::ActivationStep& step) { waiting_.push_back(step); }
  void Add(Bound step);

  // `count` is the number of x's elements. Between stages, tensors are FP32.
  std::vector<kernels::Stage> Finish(int64_t count, const kernels::Encoding& x,
                                     const kernels::Encoding& y) &&;

 private:
  void AbsorbIntoSelection(kernels::Stage& stage);

  // The last stage's operation, if it is an Op and no activation has come since.
  template <typename Op>
  const Op* Adjacent() const {
    const bool adjacent = !stages_.empty() && waiting_.empty() && stages_.back().after.empty();
    return adjacent ? std::get_if<Op>(&stages_.back().operation) : nullptr;
  }

  // Drops the last stage, whose work `stage` now does.
  void Replace(kernels::Stage& stage);

  std::vector<kernels::Stage> stages_;
  std::vector<kernels::ActivationStep> waiting_;
};

}  // namespace opserve
