// The suite must notice a faulty back end.
#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/status.h"
#include "tests/conformance/roi_requests.h"
#include "tests/conformance/runner.h"
#include "tests/conformance/verify.h"

namespace opserve::conformance {
namespace {

using testing::HasSubstr;

// Changes an output after it is computed. `stale` is what the run before wrote.
using Damage = std::function<void(std::span<std::byte> y, std::span<const std::byte> stale)>;

class FaultyBackend : public Backend {
 public:
  FaultyBackend(std::unique_ptr<Backend> sound, Damage damage)
      : sound_(std::move(sound)), damage_(std::move(damage)) {}

  bool Supports(const Job& job) const override { return sound_->Supports(job); }
  Seconds Estimate(const Job& job) const override { return sound_->Estimate(job); }
  absl::StatusOr<Seconds> TimeKernels(const Job& job, int repeats) override {
    return sound_->TimeKernels(job, repeats);
  }

  absl::StatusOr<RunReport> Run(std::span<const Job> batch) override {
    ASSIGN_OR_RETURN(const RunReport report, sound_->Run(batch));
    const std::span<std::byte> y = batch.front().outputs.front().bytes();
    std::vector<std::byte> written(y.begin(), y.end());
    if (stale_.size() >= y.size()) damage_(y, stale_);
    stale_ = std::move(written);
    return report;
  }

 private:
  std::unique_ptr<Backend> sound_;
  Damage damage_;
  std::vector<std::byte> stale_;
};

// What the suite finds on the second of two equal runs.
std::string Findings(const Request& request, Damage damage) {
  FaultyBackend backend(ChooseDevice(BackendKind::kCpu).value().open().value(), std::move(damage));
  RunBatch(backend, {&request, 1}).IgnoreError();
  const absl::StatusOr<Outcome> outcome = RunBatch(backend, {&request, 1});
  return outcome.ok() ? Faults(request, outcome->results.front()) : outcome.status().ToString();
}

// Flips one bit of the first element.
Damage Flip(int bit) {
  return [bit](auto y, auto) { y[bit / 8] ^= std::byte{1} << (bit % 8); };
}

TEST(Harness, FindsWritesOutsideTheOutput) {
  const Request request = {"relu", Array::Of({1, 2, 3})};
  EXPECT_EQ(Findings(request, [](auto, auto) {}), "");
  EXPECT_THAT(Findings(request, [](auto y, auto) { y.data()[-1] = {}; }), HasSubstr("guard"));
  EXPECT_THAT(Findings(request, [](auto y, auto) { y.data()[y.size()] = {}; }), HasSubstr("guard"));
}

TEST(Harness, FindsAStaleResult) {
  const auto repeat = [](auto y, auto stale) { std::copy_n(stale.begin(), y.size(), y.begin()); };
  EXPECT_THAT(Findings({"relu", Array::Of({1, 2, 3})}, repeat), HasSubstr("3 of 3 elements"));
}

TEST(Harness, FindsErrorsJustPastTheBound) {
  const Array zeros = Array::Of({0, 0});
  const RoiCase roi;
  // A flip of bit 7 of a power of two is a relative error of 1.5e-5.
  for (const auto& [request, bit] :
       {std::pair<Request, int>{{"sigmoid", zeros}, 7},
        {{"softmax", zeros}, 8},
        {{"abs | exp", zeros}, 7},
        {{"sigmoid", Array::Of({0}, {Type::kFp16})}, 1},
        {{"sigmoid", Array::Of({0}, Typical(Type::kUint8))}, 1},
        {{"softmax", Array::Of({0, 0}, Typical(Type::kUint8))}, 0},
        {{"identity(y_dtype=BF16)", Array::Of({1})}, 0},
        {roi.Make({}, {{0, 1, 1, 9, 9}}), 0},
        {{"top_k(k=1)", Array::Of({1, 2})}, 0},
        {{"softmax | top_k(k=1)", zeros}, 8},
        {{"resize(height=1, width=2)", Array::Filled({1, 1, 1, 1}, 1)}, 10}}) {
    EXPECT_THAT(Findings(request, Flip(bit)), HasSubstr("1 of")) << Describe(request);
  }
}

TEST(Harness, FindsWrongIndices) {
  const auto faults = [](const char* model, const std::vector<int64_t>& indices) {
    const Request request = {model, Array::Of({30, 50, 50, 40})};
    const auto cpu = ChooseDevice(BackendKind::kCpu).value().open().value();
    Result result = RunBatch(*cpu, {&request, 1}).value().results.front();
    result.indices.values = indices;
    return Faults(request, result);
  };
  for (const char* model : {"top_k(k=3)", "sigmoid | top_k(k=3)"}) {
    EXPECT_EQ(faults(model, {1, 2, 3}), "");
    for (const Dims& wrong : {Dims{2, 1, 3}, {1, 2, 0}, {1, 1, 3}, {1, 2, 4}, {-1, 2, 3}}) {
      EXPECT_THAT(faults(model, wrong), HasSubstr("wrong indices")) << model;
    }
  }
  // Only elements that rounding could swap may come in either order.
  EXPECT_EQ(faults("tanh | top_k(k=3)", {0, 1, 2}), "");
  EXPECT_THAT(faults("softsign | top_k(k=3)", {1, 3, 2}), HasSubstr("wrong indices"));
}

TEST(Harness, FindsAnOperatorWithNoReference) {
  const Array x = Array::Of({1});
  EXPECT_THAT(Faults({"frobnicate", x}, {{"y"}, x}), HasSubstr("no reference"));
}

}  // namespace
}  // namespace opserve::conformance
