#include "server/shared_tensors.h"

#include <algorithm>
#include <utility>

#include "engine/status.h"

namespace opserve {

absl::StatusOr<SharedTensors> SharedTensors::Locate(const Plan& plan, const SharedMemory& memory) {
  SharedTensors shared;
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    if (const auto* range = std::get_if<SharedRange>(&plan.inputs[i])) {
      RETURN_IF_ERROR(shared.Add(plan.chain.inputs()[i], false, i, *range, memory));
    }
  }
  for (const auto& [index, range] : plan.outputs) {
    if (range)
      RETURN_IF_ERROR(shared.Add(plan.chain.outputs()[index], true, index, *range, memory));
  }
  RETURN_IF_ERROR(shared.CheckOverlaps(plan.chain));
  RETURN_IF_ERROR(shared.CheckIntact());
  return shared;
}

absl::Status SharedTensors::Add(const TensorInfo& info, bool output, size_t index,
                                const SharedRange& range, const SharedMemory& memory) {
  ASSIGN_OR_RETURN(const std::shared_ptr<SharedRegion> region, memory.Find(range.region));
  const std::span<std::byte> whole = region->bytes();
  if (range.offset > whole.size() || range.size > whole.size() - range.offset) {
    return Invalid("tensor {}: {} bytes from offset {} do not fit region {}, which has {}",
                   Quote(info.name), range.size, range.offset, Quote(range.region), whole.size());
  }
  tensors_.push_back({&info, output, index, region, region->spec().offset + range.offset,
                      whole.subspan(range.offset, std::min<uint64_t>(range.size, info.bytes()))});
  return absl::OkStatus();
}

absl::Status SharedTensors::CheckOverlaps(const Chain& chain) {
  for (const Located& output : tensors_) {
    if (!output.output) continue;
    for (const Located& other : std::span(tensors_.data(), &output - tensors_.data())) {
      const uint64_t begin = std::max(output.start, other.start);
      const uint64_t end =
          std::min(output.start + output.bytes.size(), other.start + other.bytes.size());
      if (begin >= end || !output.region->SharesObjectWith(*other.region)) continue;
      in_place_ = chain.elementwise() && output.start == other.start &&
                  output.bytes.size() == other.bytes.size();
      if (in_place_) continue;
      return Invalid(
          "output {} overlaps {} in shared memory; only a chain of activations may run in place, "
          "on one identical range",
          Quote(output.info->name), Quote(other.info->name));
    }
  }
  return absl::OkStatus();
}

absl::Status SharedTensors::CheckIntact() const {
  for (const Located& tensor : tensors_) RETURN_IF_ERROR(tensor.region->CheckIntact());
  return absl::OkStatus();
}

absl::StatusOr<Tensor> SharedTensors::Located::Borrow() const {
  return Tensor::Borrow(*info, bytes, region, &region->block());
}

absl::StatusOr<Tensor> SharedTensors::Input(size_t index) const {
  const Located& input = *std::ranges::find(tensors_, index, &Located::index);
  ASSIGN_OR_RETURN(Tensor tensor, input.Borrow());
  return input.aligned() ? std::move(tensor) : tensor.Clone();
}

absl::Status SharedTensors::Supply(Job& job) const {
  const Located& last = tensors_.back();
  // Such a chain has one output.
  if (!last.output || !last.aligned() || !job.chain.can_share_outputs()) return absl::OkStatus();
  Located target = last;
  if (in_place_) {  // Two regions would show the one range at two addresses.
    target.region = tensors_.front().region;
    target.bytes = tensors_.front().bytes;
  }
  ASSIGN_OR_RETURN(Tensor output, target.Borrow());
  job.outputs.push_back(std::move(output));
  return absl::OkStatus();
}

absl::Status SharedTensors::Deliver(std::span<const Tensor> results) const {
  for (const Located& tensor : tensors_) {
    if (tensor.output && results[tensor.index].bytes().size() > tensor.bytes.size()) {
      return Invalid("output {} takes {} bytes, but its shared_memory_byte_size is {}",
                     Quote(tensor.info->name), results[tensor.index].bytes().size(),
                     tensor.bytes.size());
    }
  }
  for (const Located& tensor : tensors_) {
    if (tensor.output && !results[tensor.index].shared()) {
      std::ranges::copy(results[tensor.index].bytes(), tensor.bytes.begin());
    }
  }
  return CheckIntact();
}

}  // namespace opserve
