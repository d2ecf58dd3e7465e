// Runs requests on one back end, so that a stray or missing write shows.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/backend.h"
#include "tests/conformance/array.h"

namespace opserve::conformance {

// The back ends under test. Each must open on the machine that runs the tests.
inline constexpr std::array kBackends = {BackendKind::kCpu, BackendKind::kOpenCl,
                                         BackendKind::kGles, BackendKind::kGlesFragment};

struct Boxes {
  std::vector<float> values;  // Five for each box. `type` must hold them exactly.
  DataType type = DataType::kFp32;
};

struct Request {
  std::string model;
  Array x;  // Carries its scale and zero point, unless `model` has an x_scale.
  std::optional<Boxes> rois;
};

// "softmax on FP32 [2, 3]".
std::string Describe(const Request& request);

// "opencl: NVIDIA H100 (hardware GPU)".
std::string Describe(const Device& device);

// The device that `--backend KIND` would run first.
absl::StatusOr<Device> ChooseDevice(BackendKind kind);

struct Indices {
  bool operator==(const Indices&) const = default;

  DataType type = DataType::kInt64;
  Dims shape;
  std::vector<int64_t> values;
};

// A request's outputs. One that it lacks is left empty.
struct Result {
  std::vector<std::string> names;
  Array y;  // Or `values`.
  Indices indices;
};

struct Outcome {
  std::vector<Result> results;  // One for each request.
  RunReport report;
};

// Why the engine refuses `request` before it reaches a back end; OK if it does not.
absl::Status Refusal(const Request& request);

// Sorts `requests` into the batches that the engine would let them form.
absl::StatusOr<std::vector<std::vector<Request>>> FormBatches(std::span<const Request> requests);

// Runs `requests` as one batch. Tensors lie between guard bytes, aligned for their elements but not
// for a vector. Outputs start as poison, on the device too. It is an error if a guard or an input
// changes, and OUT_OF_RANGE if the back end does not support a request.
absl::StatusOr<Outcome> RunBatch(Backend& backend, std::span<const Request> requests);

}  // namespace opserve::conformance
