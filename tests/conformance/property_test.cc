// Properties of random chains. The seed is fixed; --gtest_random_seed=N tries other cases.
#include <fmt/format.h>
#include <gtest/gtest-spi.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

#include "tests/conformance/fixture.h"
#include "tests/conformance/roi_requests.h"
#include "tests/conformance/verify.h"
#include "tests/reference/activations.h"

namespace opserve::conformance {
namespace {

// Both ends are included, even in the first cases of a run. A failure shrinks towards `lowest`.
int Draw(int lowest, int highest) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(lowest, highest + 1));
}

bool DrawFlag() { return Draw(0, 1) == 1; }

template <typename Choices>
auto DrawFrom(const Choices& choices) {
  return choices[Draw(0, static_cast<int>(choices.size()) - 1)];
}

// What decides the kernels of a request.
struct Plan {
  std::vector<std::string> operators;
  Type x = Type::kFp32;
  std::optional<Type> y;
};

// Next to an overflow or to the edge of a domain, no tolerance holds.
std::string DrawActivation() {
  const std::string name(DrawFrom(reference::Activations()).name);
  return name == "exp" || name == "log" || name == "sqrt" ? "sigmoid" : name;
}

Plan DrawPlan(int most_steps) {
  Plan plan = {.x = DrawFrom(reference::kTypes)};
  std::vector<std::string> others = {"softmax", "log_softmax", "top_k",    "top_k",
                                     "resize",  "roi_pool",    "roi_align"};
  for (int steps = Draw(2, most_steps); steps > 0; --steps) {
    plan.operators.push_back(Draw(0, 4) < 2 ? DrawActivation() : DrawFrom(others));
    if (plan.operators.back().starts_with("roi_")) others.resize(others.size() - 2);
  }
  if (Draw(0, 4) == 4) {
    plan.operators.back() = "argmax";
  } else if (DrawFlag()) {
    plan.y = DrawFrom(reference::kTypes);
  }
  return plan;
}

std::string DrawAttributes(const reference::Activation& activation) {
  std::string step(activation.name);
  float value = activation.name == "linear" || activation.name == "clip" ? -1.25F : 0;
  for (const auto& [name, default_value] : activation.attributes) {
    value += static_cast<float>(Draw(1, 6)) * 0.3F;  // They rise, as clip's must.
    step = With(step, fmt::format("{}={}", name, value));
  }
  return step;
}

// A request of rank 4, so that any step can follow any other.
class RandomRequest {
 public:
  explicit RandomRequest(const Plan& plan) {
    Random().seed(Draw(0, 1 << 20));
    Dims shape = {Draw(1, 3), Draw(1, 9), Draw(1, 9), Draw(1, 9)};
    if (Draw(0, 3) == 3) shape[Draw(1, 3)] = Draw(10, 200);
    images_ = shape[0];
    for (const std::string& name : plan.operators) steps_.push_back(DrawStep(name));

    std::string model = fmt::format("{}", fmt::join(steps_, " | "));
    if (plan.y) model = With(model, fmt::format("y_dtype={}", NameOf(*plan.y)));
    const Encoding x = RandomEncoding(plan.x);
    request_ = Scaled(
        model,
        DrawFlag() ? Array::Among(shape, {-3, -0.5F, 0, 1, 4}, x) : Array::Uniform(shape, -6, 6, x),
        request_.rois);
  }

  const Request& request() const { return request_; }
  const std::vector<std::string>& steps() const { return steps_; }

 private:
  std::string DrawStep(const std::string& name) {
    if (const auto* activation = reference::FindActivation(name))
      return DrawAttributes(*activation);
    if (name.starts_with("roi_")) return DrawRegions(name == "roi_align");
    if (name == "resize") {
      const int height = Draw(1, 14);
      const int width = Draw(1, 14);
      const auto [corners, nhwc] = DrawFrom(kAlignStyles);
      return fmt::format("resize(height={}, width={}, align_corners={}, layout={})", height, width,
                         corners, nhwc ? "nhwc" : "nchw");
    }
    if (DrawFlag()) axis_ = Draw(-4, 3);  // Steps on one axis are the ones that fuse.
    const std::string step = fmt::format("{}(axis={})", name, axis_);
    if (name == "argmax") return With(step, DrawIndexType());
    if (name != "top_k") return With(step, fmt::format("beta={}", Draw(1, 8) / 4.0));

    const int k = DrawFlag() ? Draw(1, 100) : Draw(1, 6);
    if (axis_ % 4 == 0) images_ = std::min<int64_t>(images_, k);
    const bool largest = DrawFlag();
    return With(step, fmt::format("k={}, largest={}, {}", k, largest, DrawIndexType()));
  }

  static std::string DrawIndexType() {
    return fmt::format("index_dtype={}", DrawFrom(std::array{"INT64", "INT32", "UINT8"}));
  }

  std::string DrawRegions(bool align) {
    const RoiCase roi = {.images = images_,
                         .height = 6,
                         .width = 6,
                         .pooled_h = Draw(1, 5),
                         .pooled_w = Draw(1, 5),
                         .sampling_ratio = Draw(0, 3)};
    const std::vector<Box> boxes = roi.RandomBoxes(Draw(1, 6));
    const Request regions =
        align ? roi.Align(DrawFrom(kAlignStyles), boxes) : roi.Make(DrawFrom(kRoiStyles), boxes);
    request_.rois = regions.rois;
    return regions.model;
  }

  Request request_;
  std::vector<std::string> steps_;
  int64_t images_ = 0;  // What the steps so far leave of the first axis.
  int axis_ = -1;
};

class Properties : public Conformance {
 protected:
  static bool OnCpu() { return GetParam().backend == BackendKind::kCpu; }

  // `property` draws its case and makes the suite's usual checks. A GPU's driver builds programs
  // for each new chain, so it gets few cases, and no shrinking.
  static void ForAll(int cpu_cases, int gpu_cases, const std::function<void()>& property) {
    rc::detail::TestParams params;
    params.seed = GTEST_FLAG_GET(random_seed);
    params.maxSuccess = OnCpu() ? cpu_cases : gpu_cases;
    params.disableShrinking = !OnCpu();
    const auto one_case = [&] {
      testing::TestPartResultArray failures;
      {
        const testing::ScopedFakeTestPartResultReporter collect(&failures);
        property();
      }
      if (failures.size() > 0) RC_FAIL(failures.GetTestPartResult(0).message());
    };
    rc::detail::TestListenerAdapter silent;
    const std::unordered_map<std::string, rc::detail::Reproduce> no_replays;
    const rc::detail::TestResult result =
        rc::detail::checkTestable(one_case, rc::detail::TestMetadata(), params, silent, no_replays);
    std::ostringstream message;
    rc::detail::printResultMessage(result, message);
    EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << message.str();
  }

  // The values from a request of its own for each step, on the CPU and in FP32.
  static std::optional<Array> StepByStep(const RandomRequest& random) {
    const Request& whole = random.request();
    std::optional<Array> x = Array::Of(whole.x.Decoded(), whole.x.shape, {});
    for (const std::string& step : random.steps()) {
      x = Check({step, *x, step.starts_with("roi_") ? whole.rois : std::nullopt},
                {BackendKind::kCpu});
      if (!x) break;
    }
    return x;
  }
};
OPSERVE_INSTANTIATE(Properties, TargetsWithEveryOperator());

// The reference holds the indices to a stable sort of the logits. It bounds the values of the
// chain, and those of its steps run one by one must lie within the same bounds.
TEST_P(Properties, AChainEqualsItsStepsOneByOne) {
  ForAll(1000, 3, [] {
    const RandomRequest random(DrawPlan(OnCpu() ? 6 : 3));
    const Request& request = random.request();
    std::optional<Outcome> outcome = CheckBatch({&request, 1});
    const std::optional<Array> values = StepByStep(random);
    if (!outcome || !values || random.steps().back().starts_with("argmax")) return;

    Result& result = outcome->results.front();
    result.y = Array::Of(values->Decoded(), values->shape, result.y.encoding);
    Report(request, Faults(request, result));
  });
}

TEST_P(Properties, AnyMixInABatchEqualsEachAlone) {
  // Other tests need most of the programs for these too.
  const std::vector<Plan> familiar = {
      {{"top_k"}}, {{"softmax", "top_k"}}, {{"roi_align"}}, {{"resize"}}};
  ForAll(100, 3, [&] {
    std::vector<Request> requests;
    for (int plans = Draw(1, 2); plans > 0; --plans) {
      const Plan plan = OnCpu() && DrawFlag() ? DrawPlan(4) : DrawFrom(familiar);
      for (int count = Draw(2, 8); count > 0; --count) {
        requests.push_back(RandomRequest(plan).request());
      }
    }
    CheckMix(requests);
  });
}

}  // namespace
}  // namespace opserve::conformance
