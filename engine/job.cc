#include "engine/job.h"

#include <algorithm>
#include <utility>

#include "engine/status.h"

namespace opserve {

absl::StatusOr<Job> Job::Create(const Model& model, std::vector<Tensor> inputs) {
  std::vector<TensorInfo> infos(inputs.size());
  std::ranges::transform(inputs, infos.begin(), &Tensor::info);
  ASSIGN_OR_RETURN(Chain chain, Chain::Bind(model, infos));
  std::ranges::partition(inputs, [](const Tensor& input) { return input.info().name == "x"; });
  return Job{.chain = std::move(chain), .inputs = std::move(inputs)};
}

absl::Status Job::Prepare() {
  ASSIGN_OR_RETURN(stage, chain.Lower(inputs));
  for (const TensorInfo& info : chain.outputs().subspan(outputs.size())) {
    ASSIGN_OR_RETURN(Tensor output, Tensor::Allocate(info));
    outputs.push_back(std::move(output));
  }
  return absl::OkStatus();
}

size_t Job::input_bytes() const {
  size_t total = 0;
  for (const Tensor& input : inputs) total += input.bytes().size();
  return total;
}

size_t Job::output_bytes() const {
  size_t total = 0;
  for (const TensorInfo& output : chain.outputs()) total += output.bytes();
  return total;
}

}  // namespace opserve
