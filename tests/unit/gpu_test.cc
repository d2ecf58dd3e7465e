// What the GPU back ends share, on a fake GPU, and the GL compiler's errors on a real driver.
#include "engine/backends/gpu.h"

#include <algorithm>
#include <array>
#include <functional>
#include <future>

#include "engine/backends/gl_objects.h"
#include "engine/engine.h"
#include "tests/unit/testing.h"

namespace opserve {
namespace {

using enum DataType;
using kernels::gpu::Program;
using testing::ElementsAre;

// What a FakeGpu is told to do, and what it has seen.
struct Script {
  Gpu::Limits limits = {
      .max_arena_bytes = 1 << 20, .max_group_size = 1024, .shared_bytes = 32 << 10};
  int kernel_group_limit = 1024;
  std::function<void(const Program&)> on_build = [](const Program&) {};
  absl::Status build_status;
  absl::Status execute_status;
  std::vector<std::string> built;
  std::vector<ArenaSizes> rounds;
  int live_programs = 0;
  int most_in_flight = 0;
};

// It computes nothing. Each round takes 1, 2 and 3 seconds to upload, compute and download.
class FakeGpu final : public Gpu {
 public:
  explicit FakeGpu(Script& script) : script_(script) {}
  ~FakeGpu() override { EXPECT_EQ(script_.live_programs, 0); }

  Limits limits() const override { return script_.limits; }

  absl::StatusOr<std::unique_ptr<Executable>> Build(const Program& program) override {
    EXPECT_LE(program.group_size, script_.limits.max_group_size);
    EXPECT_THAT(program.group_size, testing::AnyOf(64, 128, 256, 512, 1024));
    script_.on_build(program);
    if (!script_.build_status.ok()) return script_.build_status;
    if (program.group_size > script_.kernel_group_limit) return absl::OutOfRangeError("registers");
    script_.built.push_back(program.Name());
    return std::make_unique<Built>(program, script_.live_programs);
  }

  absl::StatusOr<Landing> Start(const Round& round, std::span<const Dispatch> dispatches) override {
    for (const auto& [executable, launch] : dispatches) {
      EXPECT_TRUE(static_cast<Built*>(executable.get())->program == launch->program);
    }
    if (!script_.execute_status.ok()) return script_.execute_status;
    script_.rounds.push_back(round.sizes());
    script_.most_in_flight = std::max(script_.most_in_flight, ++in_flight_);
    return Landing([this, launches = static_cast<int>(dispatches.size())] {
      --in_flight_;
      return RunReport{Seconds{1}, Seconds{2}, Seconds{3}, launches};
    });
  }

 private:
  struct Built final : Executable {
    Built(Program source, int& counter) : program(std::move(source)), live(++counter) {}
    ~Built() override { --live; }

    Program program;
    int& live;
  };

  Script& script_;
  int in_flight_ = 0;
};

class GpuBackendTest : public testing::Test {
 protected:
  // It opens at first use, so that a test can set the limits before.
  Backend& backend() {
    if (backend_ == nullptr) backend_ = MakeGpuBackend(std::make_unique<FakeGpu>(script_));
    return *backend_;
  }

  absl::StatusOr<RunReport> RunAlone(std::string_view model, std::vector<Tensor> inputs) {
    return backend().Run(std::array{PreparedJob(model, std::move(inputs))});
  }

  Script script_;

 private:
  std::unique_ptr<Backend> backend_;
};

TEST_F(GpuBackendTest, BuildsEachProgramOnceWhateverTheShapesAndAttributeValues) {
  const auto run_all = [&](int64_t n) {
    const std::string value = std::to_string(n);
    Must(RunAlone("elu(alpha=" + value + ")", {Noise({n, n})}));
    Must(RunAlone("elu(y_scale=" + value + ")", {Noise({n}, kInt16)}));
    Must(RunAlone("tanh(beta=" + value + ")", {Noise({n}, kUint8)}));
    Must(RunAlone("softmax(beta=" + value + ")", {Noise({n, n})}));
    Must(RunAlone("softmax(beta=" + value + ")", {Noise({n, n}, kInt8)}));
    Must(RunAlone("roi_pool(pooled_h=2, pooled_w=" + value + (n % 2 ? ", layout=nhwc)" : ")"),
                  {Noise({1, n, 5, 6}), Rois({0, 0, 0, 3, 3})}));
  };
  run_all(2);
  const std::vector<std::string> first = script_.built;
  EXPECT_THAT(first, testing::IsSupersetOf({"elu (FP32 to FP32)", "elu (INT16 to INT16)"}));
  for (const int64_t n : {1, 2, 7, 64, 101}) run_all(n);
  EXPECT_EQ(script_.built, first);
}

TEST_F(GpuBackendTest, ABatchOfMixedShapesAndAttributesIsOneLaunch) {
  const RunReport report = Must(
      backend().Run(std::array{PreparedJob("elu", {Noise({3})}), PreparedJob("elu", {Noise({0})}),
                               PreparedJob("elu(alpha=2)", {Noise({50, 70})})}));
  EXPECT_EQ(report.launches, 1);
  EXPECT_EQ(script_.rounds.size(), 1);
}

TEST_F(GpuBackendTest, GroupsShrinkUntilAKernelFits) {
  script_.kernel_group_limit = 64;
  EXPECT_EQ(Must(RunAlone("softmax", {Noise({4, 9})})).launches, 1);
  script_.kernel_group_limit = 32;
  EXPECT_THAT(RunAlone("relu", {Noise({4})}).status(),
              Fails(absl::StatusCode::kUnavailable, {"relu", "registers"}));
}

TEST_F(GpuBackendTest, AChainOfSeveralKernelsStaysOnTheDevice) {
  const RunReport report =
      Must(RunAlone("softmax(axis=0) | exp | top_k(k=2) | softmax", {Noise({100, 100})}));
  EXPECT_EQ(report.launches, 3);
  ASSERT_EQ(script_.rounds.size(), 1);
  EXPECT_LT(script_.rounds[0].output, 100 * 100 * sizeof(float) / 10);
}

TEST_F(GpuBackendTest, BuildingANewChainStallsNoOtherCaller) {
  std::promise<void> building;
  std::promise<void> may_finish;
  script_.on_build = [&](const Program& program) {
    if (!program.Name().starts_with("gelu")) return;
    building.set_value();
    may_finish.get_future().wait_for(kPatience);
  };
  const Device device = {.backend = BackendKind::kOpenCl, .open = [&] {
                           return MakeGpuBackend(std::make_unique<FakeGpu>(script_));
                         }};
  const std::unique_ptr<Engine> engine = Must(Engine::Start({device}, {}));
  const auto submit = [&](std::string_view model) {
    const auto answer = std::make_shared<std::promise<absl::Status>>();
    Job job = MakeJob(model, {Noise({4})});
    job.done = [answer](const absl::StatusOr<Answer>& result) {
      answer->set_value(result.status());
    };
    engine->Submit(std::move(job));
    return answer->get_future();
  };

  EXPECT_EQ(submit("relu").get(), absl::OkStatus());
  std::future<absl::Status> slow = submit("gelu | softmax");
  building.get_future().wait();
  EXPECT_EQ(submit("relu").get(), absl::OkStatus());
  EXPECT_EQ(slow.wait_for(Seconds{0}), std::future_status::timeout);
  may_finish.set_value();
  EXPECT_EQ(slow.get(), absl::OkStatus());
}

TEST_F(GpuBackendTest, AnEmptyJobNeverReachesTheDevice) {
  EXPECT_EQ(Must(RunAlone("softmax", {Noise({4, 0})})).launches, 0);
  EXPECT_THAT(script_.built, ElementsAre());
  EXPECT_THAT(script_.rounds, ElementsAre());
}

TEST_F(GpuBackendTest, RoundsStayWithinTheDevicesLimitsAndTheirTimesAddUp) {
  constexpr size_t kArena = 16384;
  script_.limits = {.max_arena_bytes = kArena, .max_group_size = 100};
  std::vector<Job> batch(300, PreparedJob("relu", {Noise({1})}));
  batch.push_back(PreparedJob("relu", {Noise({50000})}));
  const RunReport report = Must(backend().Run(batch));

  for (const ArenaSizes& sizes : script_.rounds) {
    EXPECT_LE(std::max({sizes.input, sizes.output, sizes.scratch}), kArena);
  }
  const int rounds = static_cast<int>(script_.rounds.size());
  EXPECT_GT(rounds, 50000 * sizeof(float) / kArena);
  EXPECT_EQ(report.launches, rounds);
  EXPECT_EQ(report.upload, Seconds{1} * rounds);
  EXPECT_EQ(report.compute, Seconds{2} * rounds);
  EXPECT_EQ(report.download, Seconds{3} * rounds);
  EXPECT_EQ(script_.built.size(), 1);
}

TEST_F(GpuBackendTest, TheRoundsOfALargeTensorOverlapWhereItsPartsStayContiguous) {
  script_.limits.max_arena_bytes = size_t{1} << 30;
  script_.limits.rounds_in_flight = 3;
  const auto rounds_for = [&](std::string_view model) {
    script_.rounds.clear();
    Must(RunAlone(model, {Must(Tensor::Allocate({"x", kFp32, {8, 1'000'000}}))}));
    return script_.rounds.size();
  };
  EXPECT_EQ(rounds_for("softmax(axis=0)"), 1);
  EXPECT_EQ(rounds_for("relu"), 4);
  EXPECT_EQ(script_.most_in_flight, 3);
}

TEST_F(GpuBackendTest, SupportsWhatCanBeCutToFit) {
  script_.limits.max_arena_bytes = 16384;
  EXPECT_TRUE(backend().Supports(PreparedJob("softmax", {Noise({100, 100})})));
  EXPECT_FALSE(backend().Supports(PreparedJob("softmax", {Noise({10000})})));
}

TEST_F(GpuBackendTest, AnActivationsOnlyDeviceSupportsNothingElse) {
  script_.limits.activations_only = true;
  EXPECT_TRUE(backend().Supports(PreparedJob("gelu", {Noise({4})})));
  EXPECT_TRUE(backend().Supports(PreparedJob("tanh", {Noise({4}, kUint8)})));
  EXPECT_FALSE(backend().Supports(PreparedJob("softmax", {Noise({4})})));
  EXPECT_FALSE(backend().Supports(PreparedJob("softmax", {Noise({4}, kUint8)})));
}

TEST_F(GpuBackendTest, ABuildLogComesBackWithTheKernelsNameAndTheBuildIsTriedAgain) {
  script_.build_status = absl::InternalError("0:12: syntax error");
  const absl::Status failed = RunAlone("abs | mish", {Noise({4}, kFp16)}).status();
  EXPECT_THAT(std::string(failed.message()),
              testing::AllOf(testing::HasSubstr("abs|mish (FP16 to FP16)"),
                             testing::HasSubstr("0:12: syntax error")));

  script_.build_status = absl::OkStatus();
  EXPECT_EQ(Must(RunAlone("abs | mish", {Noise({4}, kFp16)})).launches, 1);
}

TEST_F(GpuBackendTest, AnExecutionErrorIsUnavailableAndNamesTheKernel) {
  script_.execute_status = absl::UnknownError("context lost");
  EXPECT_THAT(RunAlone("log_softmax", {Noise({4})}).status(),
              Fails(absl::StatusCode::kUnavailable, {"log_softmax", "context lost"}));

  script_.execute_status = absl::OkStatus();
  EXPECT_EQ(Must(RunAlone("log_softmax", {Noise({4})})).launches, 1);
  EXPECT_EQ(script_.built.size(), 1);
}

TEST_F(GpuBackendTest, CallersChainsCannotPileUpPrograms) {
  constexpr int kSteps = 11;
  constexpr int kChains = 1 << kSteps;
  const Tensor x = Noise({1});
  int most_live = 0;
  for (int chain = 0; chain < kChains; ++chain) {
    std::string model = "identity";
    for (int step = 0; step < kSteps; ++step) model += (chain >> step & 1) ? "|abs" : "|relu";
    Must(RunAlone(model, {x}));
    most_live = std::max(most_live, script_.live_programs);
  }
  EXPECT_EQ(script_.built.size(), kChains);
  EXPECT_LE(most_live, kChains / 2);
}

TEST(ArenaCapacity, HoldsWhatWasAskedWithLittleToSpare) {
  for (size_t bytes = 1; bytes < size_t{1} << 31; bytes += bytes / 3 + 1) {
    EXPECT_GE(ArenaCapacity(bytes), bytes);
    EXPECT_LE(ArenaCapacity(bytes), std::max<size_t>(bytes + bytes / 16, 1 << 20));
  }
}

std::unique_ptr<EglContext> AnyContext() {
  absl::StatusOr<std::unique_ptr<EglContext>> context = absl::NotFoundError("no EGL display");
  for (EGLDisplay display : FindEglDisplays()) {
    if (!context.ok()) context = EglContext::Create(display);
  }
  return Must(std::move(context));
}

TEST(GlProgram, BadSourceGivesTheCompilersLogAndLeavesTheContextUsable) {
  const std::unique_ptr<EglContext> context = AnyContext();
  const auto link = [&](const std::string& declaration, const std::string& colour) {
    const std::string version = "#version 300 es\nprecision highp float;\n";
    return GlProgram::Link(
               *context,
               {{GL_VERTEX_SHADER, version + "void main() { gl_Position = vec4(0); }"},
                {GL_FRAGMENT_SHADER,
                 version + declaration + "out vec4 y; void main() { y = " + colour + "; }"}})
        .status();
  };
  EXPECT_THAT(link("", "misspelt"), Fails(absl::StatusCode::kInternal, {"misspelt"}));
  EXPECT_THAT(link("in vec4 unwritten;", "unwritten"),
              Fails(absl::StatusCode::kInternal, {"unwritten"}));
  EXPECT_EQ(link("", "vec4(1)"), absl::OkStatus());
}

}  // namespace
}  // namespace opserve
