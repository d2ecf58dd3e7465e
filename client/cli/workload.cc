#include "client/cli/workload.h"

#include <absl/random/random.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "client/cli/elements.h"

namespace opserve::cli {
namespace {

// So that no two tensors share a cache line.
size_t Padded(size_t size) {
  constexpr size_t kAlignment = 128;
  return (size / kAlignment + 1) * kAlignment;
}

size_t InputRoom(const Sample& sample) {
  size_t room = 0;
  for (const auto& [name, tensor] : sample.request.inputs) room += Padded(tensor.bytes.size());
  return room;
}

size_t OutputRoom(const Sample& sample) {
  size_t room = 0;
  for (const auto& [name, tensor] : sample.response.outputs) room += Padded(tensor.bytes.size());
  return room;
}

// Takes `size` bytes, and their padding, off the front of `rest`.
std::span<std::byte> Take(std::span<std::byte>& rest, size_t size) {
  return std::exchange(rest, rest.subspan(Padded(size))).first(size);
}

}  // namespace

absl::StatusOr<TensorView> RandomTensor(DataType type, const std::string& shape) {
  std::vector<int64_t> lengths;
  for (const auto length : absl::StrSplit(shape, absl::ByAnyChar(",x"))) {
    if (!absl::SimpleAtoi(length, &lengths.emplace_back())) {
      return absl::InvalidArgumentError(
          fmt::format("the shape is \"{}\"; expected one such as 1,1000", shape));
    }
  }
  const absl::StatusOr<NewTensor> tensor =
      Allocate(IsFloat(type) ? DataType::kFp32 : type, std::move(lengths));
  if (!tensor.ok()) return tensor.status();
  absl::InsecureBitGen random;
  if (IsFloat(type)) {
    std::generate_n(reinterpret_cast<float*>(tensor->bytes.data()),
                    tensor->bytes.size() / sizeof(float),
                    [&] { return absl::Gaussian<float>(random); });
  } else {
    std::ranges::generate(tensor->bytes, [&] { return static_cast<std::byte>(random()); });
  }
  return Convert(tensor->view, type);
}

Workload::Workload(std::span<const Sample> samples) : slots_(1) {
  for (const Sample& sample : samples) slots_[0].push_back(sample.request);
}

absl::StatusOr<Workload> Workload::InSharedMemory(const Client& client,
                                                  std::span<const Sample> samples, size_t slots) {
  size_t input_room = 0;
  size_t slot_room = 0;
  for (const Sample& sample : samples) {
    input_room += InputRoom(sample);
    slot_room = std::max(slot_room, OutputRoom(sample));
  }
  const absl::StatusOr<SharedMemory> memory =
      client.CreateSharedMemory(input_room + slots * slot_room);
  if (!memory.ok()) return memory.status();

  Workload workload(samples);
  workload.memory_ = *memory;
  std::span<std::byte> rest = memory->bytes();
  for (Request& request : workload.slots_[0]) {
    for (auto& [name, tensor] : request.inputs) {
      const std::span<std::byte> place = Take(rest, tensor.bytes.size());
      std::ranges::copy(tensor.bytes, place.begin());
      tensor.bytes = place;
    }
  }
  workload.slots_.resize(slots, workload.slots_[0]);
  for (size_t slot = 0; slot < slots; ++slot) {
    for (size_t i = 0; i < samples.size(); ++i) {
      std::span<std::byte> room = rest.subspan(slot * slot_room, slot_room);
      for (const auto& [name, tensor] : samples[i].response.outputs) {
        workload.slots_[slot][i].outputs[name] = Take(room, tensor.bytes.size());
      }
    }
  }
  return workload;
}

size_t MostBytes(std::span<const Sample> samples) {
  size_t most = 0;
  for (const Sample& sample : samples) {
    most = std::max(most, InputRoom(sample) + OutputRoom(sample));
  }
  return most;
}

}  // namespace opserve::cli
