// Calls of nms and detect, whose inputs and results do not fit a Request.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/tensor.h"
#include "tests/conformance/fixture.h"
#include "tests/reference/detection.h"

namespace opserve::conformance {

struct Call {
  std::string model;
  std::vector<Tensor> inputs;

  // The one output that is due. A double holds any index or float32.
  TensorInfo output;
  std::vector<double> expected;
  double tolerance = 0;
};

struct NmsTypes {
  DataType boxes = DataType::kFp32;
  DataType scores = DataType::kFp32;
  std::optional<DataType> classes;  // Must hold the labels. Without it, they must be equal.
};

// Boxes and scores are rounded to their types before the reference sees them.
Call NmsCall(const reference::Nms& nms, std::vector<reference::Candidate> candidates,
             const NmsTypes& types = {});

Call DetectCall(const reference::Detect& detect, const reference::HeadLayout& layout,
                const Array& x);

Tensor TensorOf(std::string name, const Array& array);

// Why the engine refuses the call before it reaches a back end; OK if it does not.
absl::Status Refusal(const std::string& model, std::vector<Tensor> inputs);

// Runs `calls` as one batch, and returns what is wrong with the results, or "" if nothing is. It is
// OUT_OF_RANGE if the back end does not support a call.
absl::StatusOr<std::string> RunAndJudge(const Target& target, std::span<const Call> calls);

class Detection : public Conformance {
 protected:
  static void Expect(const Call& call) { ExpectBatch({&call, 1}); }
  static void ExpectBatch(std::span<const Call> calls);

  // In one batch, then one by one.
  static void ExpectTogetherAndAlone(std::span<const Call> calls);
};

}  // namespace opserve::conformance
