#include "tests/conformance/runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <memory>
#include <utility>

#include "engine/devices.h"
#include "engine/status.h"

namespace opserve::conformance {
namespace {

// Repeated, it is a huge number in each float type, so it also spoils a result that reads a guard.
constexpr uint8_t kPoison = 0x7B;
constexpr size_t kGuardBytes = 256;

// Poison, between guards of poison.
absl::StatusOr<Tensor> GuardedTensor(const TensorInfo& info) {
  const size_t front = kGuardBytes + SizeOf(info.type);
  const auto buffer =
      std::make_shared<std::vector<uint8_t>>(front + info.bytes() + kGuardBytes, kPoison);
  return Tensor::Borrow(
      info, std::as_writable_bytes(std::span(*buffer)).subspan(front, info.bytes()), buffer);
}

absl::StatusOr<Tensor> GuardedCopy(const TensorInfo& info, std::span<const uint8_t> bytes) {
  ASSIGN_OR_RETURN(Tensor tensor, GuardedTensor(info));
  if (!bytes.empty()) std::memcpy(tensor.bytes().data(), bytes.data(), bytes.size());
  return tensor;
}

std::span<const uint8_t> BytesOf(const Tensor& tensor) {
  return {reinterpret_cast<const uint8_t*>(tensor.bytes().data()), tensor.bytes().size()};
}

bool GuardsHold(const Tensor& tensor) {
  const std::span<const uint8_t> bytes = BytesOf(tensor);
  const auto holds = [](const uint8_t* guard) {
    return std::count(guard, guard + kGuardBytes, kPoison) == kGuardBytes;
  };
  return holds(bytes.data() - kGuardBytes) && holds(bytes.data() + bytes.size());
}

absl::StatusOr<Tensor> MakeX(const Request& request) {
  const Array& x = request.x;
  TensorInfo info = {"x", ParseDataType(NameOf(x.encoding.type)).value(),
                     Shape(x.shape.begin(), x.shape.end())};
  if (IsQuantized(x.encoding.type) && request.model.find("x_scale") == std::string::npos) {
    info.scale = x.encoding.scale;
    info.zero_point = x.encoding.zero_point;
  }
  return GuardedCopy(info, x.bytes);
}

// In the low bytes of the result.
uint64_t BitsOf(float value, DataType type) {
  if (type == DataType::kFp64) return std::bit_cast<uint64_t>(double{value});
  if (type == DataType::kFp32) return Encoding{Type::kFp32}.Encode(value);
  if (type == DataType::kFp16) return Encoding{Type::kFp16}.Encode(value);
  if (type == DataType::kBf16) return Encoding{Type::kBf16}.Encode(value);
  return static_cast<int64_t>(value);
}

absl::StatusOr<Tensor> MakeRois(const Boxes& boxes) {
  std::vector<uint8_t> bytes;
  for (const float value : boxes.values) {
    const uint64_t bits = BitsOf(value, boxes.type);
    for (size_t i = 0; i < SizeOf(boxes.type); ++i) {
      bytes.push_back(static_cast<uint8_t>(bits >> (8 * i)));
    }
  }
  return GuardedCopy({"rois", boxes.type, {std::ssize(boxes.values) / 5, 5}}, bytes);
}

absl::StatusOr<Job> Prepare(std::string_view name, std::vector<Tensor> inputs) {
  ASSIGN_OR_RETURN(const Model model, Model::Parse(name));
  ASSIGN_OR_RETURN(Job job, Job::Create(model, std::move(inputs)));
  for (const TensorInfo& info : job.chain.outputs()) {
    ASSIGN_OR_RETURN(Tensor output, GuardedTensor(info));
    job.outputs.push_back(std::move(output));
  }
  RETURN_IF_ERROR(job.Prepare());
  return job;
}

absl::StatusOr<Job> Prepare(const Request& request) {
  ASSIGN_OR_RETURN(Tensor x, MakeX(request));
  if (!request.rois) return Prepare(request.model, {x});
  ASSIGN_OR_RETURN(Tensor rois, MakeRois(*request.rois));
  return Prepare(request.model, {x, rois});
}

// A device reuses its buffers, so an element that a kernel skips would show an earlier result.
// Copying poison through the device first leaves it wherever `batch` will put its outputs.
absl::Status PoisonDevice(Backend& backend, std::span<const Job> batch) {
  constexpr size_t kRoomForPaddingAndTables = 4096;
  size_t bytes = 0;
  for (const Job& job : batch) {
    bytes += std::max(job.input_bytes(), job.output_bytes()) + kRoomForPaddingAndTables;
  }
  const auto count = static_cast<int64_t>(bytes / sizeof(float));
  ASSIGN_OR_RETURN(Tensor poison, GuardedTensor({"x", DataType::kFp32, {count}}));
  ASSIGN_OR_RETURN(const Job copy, Prepare("identity", {poison}));
  return backend.Run({&copy, 1}).status();
}

absl::StatusOr<Array> ReadValues(const Tensor& y) {
  const TensorInfo& info = y.info();
  Encoding encoding;
  for (const Type type : reference::kTypes) {
    if (NameOf(type) == NameOf(info.type)) encoding.type = type;
  }
  const bool quantized = IsQuantized(encoding.type);
  if (info.scale.has_value() != quantized || info.zero_point.has_value() != quantized) {
    return absl::InternalError("only an integer y reports a scale and a zero point, and it must");
  }
  encoding.scale = static_cast<float>(info.scale.value_or(1));
  encoding.zero_point = static_cast<int>(info.zero_point.value_or(0));
  const std::span<const uint8_t> bytes = BytesOf(y);
  return Array{encoding, Dims(info.shape.begin(), info.shape.end()), {bytes.begin(), bytes.end()}};
}

absl::StatusOr<Indices> ReadIndices(const Tensor& tensor) {
  const TensorInfo& info = tensor.info();
  if (info.scale || info.zero_point) return absl::InternalError("indices have no scale to report");
  Indices indices = {info.type, Dims(info.shape.begin(), info.shape.end()),
                     std::vector<int64_t>(info.elements())};
  const size_t width = SizeOf(info.type);
  for (size_t i = 0; i < indices.values.size(); ++i) {
    std::memcpy(&indices.values[i], &tensor.bytes()[i * width], width);  // Little-endian.
  }
  return indices;
}

absl::StatusOr<Result> TakeResult(const Job& job, const Request& request) {
  if (!std::ranges::all_of(job.outputs, GuardsHold) ||
      !std::ranges::all_of(job.inputs, GuardsHold)) {
    return absl::DataLossError("a guard was overwritten by " + Describe(request));
  }
  if (!std::ranges::equal(BytesOf(job.inputs.front()), request.x.bytes)) {
    return absl::DataLossError("x was overwritten by " + Describe(request));
  }

  Result result;
  for (const Tensor& output : job.outputs) {
    result.names.push_back(output.info().name);
    if (output.info().name == "indices") {
      ASSIGN_OR_RETURN(result.indices, ReadIndices(output));
    } else {
      ASSIGN_OR_RETURN(result.y, ReadValues(output));
    }
  }
  return result;
}

}  // namespace

std::string Describe(const Request& request) {
  const Encoding& x = request.x.encoding;
  std::string text =
      fmt::format("{} on {} [{}]", request.model, NameOf(x.type), fmt::join(request.x.shape, ", "));
  if (IsQuantized(x.type)) text += fmt::format(", scale {}, zero point {}", x.scale, x.zero_point);
  if (const std::optional<Boxes>& rois = request.rois) {
    text += fmt::format(", {} {} boxes", rois->values.size() / 5, NameOf(rois->type));
  }
  return text;
}

std::string Describe(const Device& device) {
  return fmt::format("{}: {} ({})", NameOf(device.backend), device.name,
                     device.hardware ? "a hardware GPU" : "not a hardware GPU");
}

absl::StatusOr<Device> ChooseDevice(BackendKind kind) {
  ASSIGN_OR_RETURN(std::vector<Device> devices, ChooseDevices({&kind, 1}));
  return std::move(devices.front());
}

absl::Status Refusal(const Request& request) { return Prepare(request).status(); }

absl::StatusOr<std::vector<std::vector<Request>>> FormBatches(std::span<const Request> requests) {
  std::vector<std::vector<Request>> batches;
  std::map<std::string, size_t> places;
  for (const Request& request : requests) {
    ASSIGN_OR_RETURN(const Job job, Prepare(request));
    const auto [place, is_new] = places.try_emplace(job.chain.key(), batches.size());
    if (is_new) batches.emplace_back();
    batches[place->second].push_back(request);
  }
  return batches;
}

absl::StatusOr<Outcome> RunBatch(Backend& backend, std::span<const Request> requests) {
  std::vector<Job> batch;
  for (const Request& request : requests) {
    ASSIGN_OR_RETURN(Job job, Prepare(request));
    if (!backend.Supports(job)) return absl::OutOfRangeError("the back end does not support it");
    batch.push_back(std::move(job));
    if (batch.back().chain.key() != batch.front().chain.key()) {
      return absl::FailedPreconditionError("it cannot share a batch with " + Describe(request));
    }
  }

  Outcome outcome;
  RETURN_IF_ERROR(PoisonDevice(backend, batch));
  ASSIGN_OR_RETURN(outcome.report, backend.Run(batch));
  for (size_t i = 0; i < batch.size(); ++i) {
    ASSIGN_OR_RETURN(Result result, TakeResult(batch[i], requests[i]));
    outcome.results.push_back(std::move(result));
  }
  return outcome;
}

}  // namespace opserve::conformance
