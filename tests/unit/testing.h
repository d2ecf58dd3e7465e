// What the engine's tests share.
#pragma once

#include <absl/status/statusor.h>
#include <gmock/gmock.h>

#include <chrono>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/job.h"

namespace opserve {

// Only keeps a broken test from hanging.
inline constexpr std::chrono::minutes kPatience{1};

// The value. An error ends the test, which shows its message.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// Matches a status that has `code`, and each of `parts` in its message.
testing::Matcher<absl::Status> Fails(absl::StatusCode code, std::vector<std::string> parts = {});

template <typename... Parts>
testing::Matcher<absl::Status> IsInvalid(const Parts&... parts) {
  return Fails(absl::StatusCode::kInvalidArgument, {std::string(parts)...});
}

// A tensor of seeded noise, all of it finite. An integer one has a scale and a zero point.
Tensor Noise(const Shape& shape, DataType type = DataType::kFp32);

Tensor Floats(std::string name, const Shape& shape, const std::vector<float>& values);
std::vector<float> FloatsOf(const Tensor& tensor);

// `boxes` has five numbers for each box.
Tensor Rois(const std::vector<float>& boxes);

Job MakeJob(std::string_view model, std::vector<Tensor> inputs);
Job PreparedJob(std::string_view model, std::vector<Tensor> inputs);

// A job whose `x` is `count` floats, each equal to `id`.
Job NumberedJob(int id, std::string_view model = "identity", int64_t count = 1);
std::vector<int> IdsOf(std::span<const Job> batch);

}  // namespace opserve
