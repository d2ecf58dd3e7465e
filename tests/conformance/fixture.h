// The fixture that runs a test on each back end and SIMD target.
#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <limits>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tests/conformance/array.h"
#include "tests/conformance/runner.h"

namespace opserve::conformance {

inline constexpr float kInf = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kMax = std::numeric_limits<float>::max();

struct Target {
  BackendKind backend = BackendKind::kCpu;
  int64_t simd = 0;  // One of Highway's targets, or 0 for the best.
};

// The last part of a test's name: cpu_AVX2, opencl, gles or gles_fragment.
void PrintTo(const Target& target, std::ostream* out);

// Each back end, the CPU once for each SIMD target.
std::vector<Target> EveryTarget();

// Each back end once.
std::vector<Target> EveryBackend();

// EveryTarget, less the back end that runs only activations.
std::vector<Target> TargetsWithEveryOperator();

#define OPSERVE_INSTANTIATE(suite, targets) \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(targets), testing::PrintToStringParamName())

// `model` with `attributes`, such as "axis=1, beta=2", added to its last step.
std::string With(std::string_view model, std::string_view attributes);

// `model` on `x`, with a y_scale and y_zero_point added if it needs them.
Request Scaled(std::string_view model, Array x, std::optional<Boxes> rois = {});

// Where a back end is meant to lack an operator, these methods check that it says so, and return
// no output. They return none after a failure to run, either.
class Conformance : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override;

  // Runs `request` and checks its outputs against the references. Returns `y` or `values`.
  static std::optional<Array> Check(const Request& request, const Target& target = GetParam());

  // The same for each request of one batch.
  static std::optional<Outcome> CheckBatch(std::span<const Request> requests,
                                           const Target& target = GetParam());

  // Checks the batch, and that each request gives the same bits when it runs alone.
  static std::optional<Outcome> CheckAgainstSolo(std::span<const Request> requests);

  // The same for each batch that `requests` can form.
  static void CheckMix(std::span<const Request> requests);

  // Checks `request`, and that a GPU runs it in one launch.
  static void CheckOneLaunch(const Request& request);

  // Checks `request` if the reference has a scale for its output, else that it is refused.
  static void CheckOrRefuseForWantOfAScale(const Request& request);

  // Checks `request`, and that it gives these indices.
  static void CheckIndices(const Request& request, const std::vector<int64_t>& indices);

  // Checks `request`, and that y decodes to `values` give or take `tolerance`. One value stands for
  // every element.
  static void CheckValues(const Request& request, const std::vector<float>& values,
                          double tolerance = 0);

  // Fails the test if `faults`, from verify.h, is not empty.
  static void Report(const Request& request, const std::string& faults);
};

}  // namespace opserve::conformance
