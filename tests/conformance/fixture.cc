#include "tests/conformance/fixture.h"

#include <hwy/targets.h>
#include <malloc.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <memory>
#include <utility>

#include "engine/status.h"
#include "tests/conformance/verify.h"
#include "tests/reference/activations.h"
#include "tests/reference/chain.h"

namespace opserve::conformance {
namespace {

// Opens each back end when a test first needs it, and closes all before the drivers unload.
class OpenBackends : public testing::Environment {
 public:
  absl::StatusOr<Backend*> Get(BackendKind kind) {
    std::unique_ptr<Backend>& backend = backends_[kind];
    if (!backend) {
      ASSIGN_OR_RETURN(const Device device, ChooseDevice(kind));
      std::cout << Describe(device) << '\n';
      ASSIGN_OR_RETURN(backend, device.open());
    }
    return backend.get();
  }

  // Keeping freed blocks saves the large tests from faulting in gigabytes of new pages.
  void SetUp() override {
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
  }

  void TearDown() override { backends_.clear(); }

 private:
  std::map<BackendKind, std::unique_ptr<Backend>> backends_;
};

auto* const kOpenBackends =
    static_cast<OpenBackends*>(testing::AddGlobalTestEnvironment(new OpenBackends));

absl::StatusOr<Outcome> RunOn(const Target& target, std::span<const Request> requests) {
  ASSIGN_OR_RETURN(Backend * backend, kOpenBackends->Get(target.backend));
  hwy::SetSupportedTargetsForTest(target.simd);
  absl::StatusOr<Outcome> outcome = RunBatch(*backend, requests);
  hwy::SetSupportedTargetsForTest(0);
  return outcome;
}

bool ShouldSupport(BackendKind backend, const Request& request) {
  return backend != BackendKind::kGlesFragment ||
         reference::AreActivations(reference::ParseChain(request.model));
}

}  // namespace

void PrintTo(const Target& target, std::ostream* out) {
  std::string name(NameOf(target.backend));
  std::replace(name.begin(), name.end(), '-', '_');
  *out << name;
  if (target.simd != 0) *out << '_' << hwy::TargetName(target.simd);
}

std::vector<Target> EveryTarget() {
  std::vector<Target> targets;
  for (const Target& target : EveryBackend()) {
    if (target.backend == BackendKind::kCpu) {
      for (const int64_t simd : hwy::SupportedAndGeneratedTargets()) {
        targets.push_back({target.backend, simd});
      }
    } else {
      targets.push_back(target);
    }
  }
  return targets;
}

std::vector<Target> EveryBackend() {
  std::vector<Target> targets;
  targets.reserve(kBackends.size());
  for (const BackendKind backend : kBackends) targets.push_back({backend});
  return targets;
}

std::vector<Target> TargetsWithEveryOperator() {
  std::vector<Target> targets = EveryTarget();
  std::erase_if(targets, [](const Target& t) { return t.backend == BackendKind::kGlesFragment; });
  return targets;
}

std::string With(std::string_view model, std::string_view attributes) {
  if (!model.ends_with(')')) return fmt::format("{}({})", model, attributes);
  model.remove_suffix(1);
  return fmt::format("{}, {})", model, attributes);
}

Request Scaled(std::string_view model, Array x, std::optional<Boxes> rois) {
  Request request = {std::string(model), std::move(x), std::move(rois)};
  const std::vector<reference::Step> steps = reference::ParseChain(model);
  if (!reference::OutputEncoding(steps, request.x.encoding)) {
    const Encoding y = Typical(reference::OutputType(steps, request.x.encoding.type));
    request.model =
        With(model, fmt::format("y_scale={}, y_zero_point={}", y.scale * 0.83F, y.zero_point - 20));
  }
  return request;
}

void Conformance::SetUp() {
  const std::string_view name = testing::UnitTest::GetInstance()->current_test_info()->name();
  std::seed_seq seed(name.begin(), name.end());
  Random().seed(seed);

  const absl::Status opened = kOpenBackends->Get(GetParam().backend).status();
  ASSERT_TRUE(opened.ok()) << opened;
}

std::optional<Array> Conformance::Check(const Request& request, const Target& target) {
  std::optional<Outcome> outcome = CheckBatch({&request, 1}, target);
  if (!outcome) return std::nullopt;
  return std::move(outcome->results.front().y);
}

std::optional<Outcome> Conformance::CheckBatch(std::span<const Request> requests,
                                               const Target& target) {
  absl::StatusOr<Outcome> outcome = RunOn(target, requests);
  if (!ShouldSupport(target.backend, requests.front())) {
    EXPECT_TRUE(absl::IsOutOfRange(outcome.status()))
        << Describe(requests.front()) << " should be unsupported, but gave " << outcome.status();
    return std::nullopt;
  }
  if (!outcome.ok()) {
    Report(requests.front(), outcome.status().ToString());
    return std::nullopt;
  }
  for (size_t i = 0; i < requests.size(); ++i) {
    Report(requests[i], Faults(requests[i], outcome->results[i]));
  }
  return *std::move(outcome);
}

std::optional<Outcome> Conformance::CheckAgainstSolo(std::span<const Request> requests) {
  std::optional<Outcome> together = CheckBatch(requests);
  for (size_t i = 0; together && i < requests.size(); ++i) {
    const absl::StatusOr<Outcome> solo = RunOn(GetParam(), requests.subspan(i, 1));
    Report(requests[i], solo.ok() ? Differences(together->results[i], solo->results.front())
                                  : solo.status().ToString());
  }
  return together;
}

void Conformance::CheckMix(std::span<const Request> requests) {
  const absl::StatusOr<std::vector<std::vector<Request>>> batches = FormBatches(requests);
  ASSERT_TRUE(batches.ok()) << batches.status();
  for (const std::vector<Request>& batch : *batches) CheckAgainstSolo(batch);
}

void Conformance::CheckOneLaunch(const Request& request) {
  const std::optional<Outcome> outcome = CheckBatch({&request, 1});
  if (outcome && GetParam().backend != BackendKind::kCpu) {
    EXPECT_EQ(outcome->report.launches, 1) << Describe(request);
  }
}

void Conformance::CheckOrRefuseForWantOfAScale(const Request& request) {
  if (reference::OutputEncoding(reference::ParseChain(request.model), request.x.encoding)) {
    Check(request);
  } else {
    EXPECT_TRUE(absl::IsInvalidArgument(Refusal(request))) << Describe(request);
  }
}

void Conformance::CheckIndices(const Request& request, const std::vector<int64_t>& indices) {
  if (const std::optional<Outcome> outcome = CheckBatch({&request, 1})) {
    EXPECT_EQ(outcome->results.front().indices.values, indices) << Describe(request);
  }
}

void Conformance::CheckValues(const Request& request, const std::vector<float>& values,
                              double tolerance) {
  const std::optional<Array> y = Check(request);
  if (!y) return;
  ASSERT_TRUE(values.size() == 1 || values.size() == y->size()) << Describe(request);
  for (size_t i = 0; i < y->size(); ++i) {
    const float got = (*y)[i];
    const float expected = values[i % values.size()];
    ASSERT_LE(reference::ErrorShare({expected, tolerance}, got), 1) << fmt::format(
        "{}: [{}] is {}, expected {} within {}", Describe(request), i, got, expected, tolerance);
  }
}

void Conformance::Report(const Request& request, const std::string& faults) {
  if (!faults.empty()) ADD_FAILURE() << Describe(request) << ": " << faults;
}

}  // namespace opserve::conformance
