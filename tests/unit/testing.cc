#include "tests/unit/testing.h"

#include <algorithm>
#include <random>

namespace opserve {
namespace {

MATCHER_P2(HasCodeAndParts, code, parts, "") {
  const std::string message(arg.message());
  return arg.code() == code && std::ranges::all_of(parts, [&](const std::string& part) {
           return message.find(part) != std::string::npos;
         });
}

}  // namespace

testing::Matcher<absl::Status> Fails(absl::StatusCode code, std::vector<std::string> parts) {
  return HasCodeAndParts(code, std::move(parts));
}

Tensor Noise(const Shape& shape, DataType type) {
  TensorInfo info = {"x", type, shape};
  if (IsInteger(type)) {
    info.scale = 0.0625;
    info.zero_point = 3;
  }
  Tensor tensor = Must(Tensor::Allocate(std::move(info)));
  const std::span<std::byte> bytes = tensor.bytes();
  std::minstd_rand random(1);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random() >> 8);
  if (IsFloat(type)) {
    // In every float type, this top byte leaves the sign free and the magnitude near 1.
    for (size_t top = SizeOf(type) - 1; top < bytes.size(); top += SizeOf(type)) {
      bytes[top] = (bytes[top] & std::byte{0x80}) | std::byte{0x3f};
    }
  }
  return tensor;
}

Tensor Floats(std::string name, const Shape& shape, const std::vector<float>& values) {
  Tensor tensor = Must(Tensor::Allocate({std::move(name), DataType::kFp32, shape}));
  std::ranges::copy(std::as_bytes(std::span(values)), tensor.bytes().begin());
  return tensor;
}

std::vector<float> FloatsOf(const Tensor& tensor) {
  const auto* first = reinterpret_cast<const float*>(tensor.bytes().data());
  return {first, first + tensor.info().elements()};
}

Tensor Rois(const std::vector<float>& boxes) {
  return Floats("rois", {std::ssize(boxes) / 5, 5}, boxes);
}

Job MakeJob(std::string_view model, std::vector<Tensor> inputs) {
  return Must(Job::Create(Must(Model::Parse(model)), std::move(inputs)));
}

Job PreparedJob(std::string_view model, std::vector<Tensor> inputs) {
  Job job = MakeJob(model, std::move(inputs));
  if (const absl::Status prepared = job.Prepare(); !prepared.ok()) return Must<Job>(prepared);
  return job;
}

Job NumberedJob(int id, std::string_view model, int64_t count) {
  return MakeJob(model, {Floats("x", {count}, std::vector(count, static_cast<float>(id)))});
}

std::vector<int> IdsOf(std::span<const Job> batch) {
  std::vector<int> ids;
  for (const Job& job : batch) ids.push_back(static_cast<int>(FloatsOf(job.inputs[0]).front()));
  return ids;
}

}  // namespace opserve
