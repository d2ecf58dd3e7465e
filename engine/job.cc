#include "engine/job.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/status.h"

namespace opserve {
namespace {

// Moves each image's results up behind those of the one before, and returns how many there are.
template <typename T>
int64_t CloseGaps(const kernels::Suppression& op, T* rows, int64_t row_length) {
  int64_t count = 0;
  for (int64_t image = 0; image < op.images && op.capacity > 0; ++image) {
    const T* row = rows + image * op.capacity * row_length;
    for (int64_t i = 0; i < op.capacity && *row >= 0; ++i, row += row_length) {
      std::memmove(rows + count++ * row_length, row, row_length * sizeof(T));
    }
  }
  return count;
}

}  // namespace

absl::StatusOr<Job> Job::Create(const Model& model, std::vector<Tensor> inputs) {
  std::vector<TensorInfo> infos(inputs.size());
  std::ranges::transform(inputs, infos.begin(), &Tensor::info);
  ASSIGN_OR_RETURN(Chain chain, Chain::Bind(model, infos));
  std::ranges::sort(inputs, {}, [declared = chain.inputs()](const Tensor& input) {
    return std::ranges::find(declared, input.info().name, &TensorInfo::name);
  });
  return Job{.chain = std::move(chain), .inputs = std::move(inputs)};
}

absl::Status Job::Prepare() {
  // What is checked must not change afterwards. Only x goes to the kernels unchecked.
  for (Tensor& input : inputs) {
    if (!input.shared() || input.info().name == "x") continue;
    ASSIGN_OR_RETURN(input, input.Clone());
  }
  ASSIGN_OR_RETURN(stages, chain.Lower(inputs));
  work = 0;
  for (const kernels::Stage& stage : stages) work += stage.work();
  return AllocateOutputs();
}

absl::Status Job::AllocateOutputs() {
  for (const TensorInfo& info : chain.outputs().subspan(outputs.size())) {
    ASSIGN_OR_RETURN(Tensor output, Tensor::Allocate(info));
    outputs.push_back(std::move(output));
  }
  return absl::OkStatus();
}

absl::Status Job::CheckWanted(Clock::time_point now) const {
  if (now >= deadline) {
    return absl::DeadlineExceededError("the deadline passed before the request could run");
  }
  if (cancelled != nullptr && *cancelled) return absl::CancelledError("the caller has left");
  return absl::OkStatus();
}

kernels::Buffers Job::BuffersOf(size_t index) const {
  return {index == 0 ? inputs.front().bytes().data() : nullptr,
          index + 1 == stages.size() ? outputs.front().bytes().data() : nullptr,
          outputs.back().bytes().data()};
}

std::vector<Tensor> Job::TakeResults() {
  const auto* op = std::get_if<kernels::Suppression>(&stages.back().operation);
  if (op == nullptr) return std::move(outputs);

  const Tensor& output = outputs.front();
  TensorInfo info = output.info();
  std::byte* const data = output.bytes().data();
  info.shape[0] =
      info.type == DataType::kInt64
          ? CloseGaps(*op, reinterpret_cast<int64_t*>(data), 1)
          : CloseGaps(*op, reinterpret_cast<float*>(data), kernels::Suppression::kRowLength);
  return {*Tensor::Borrow(info, {data, info.bytes()}, output.owner())};
}

}  // namespace opserve
