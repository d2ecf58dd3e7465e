// A GPU that fails or hangs.
#include "tests/server/eventually.h"
#include "tests/unit/engine_fixture.h"

namespace opserve {
namespace {

using enum absl::StatusCode;
using enum BackendKind;
using testing::ElementsAre;
using testing::IsEmpty;
using Batches = FakeDevice::Batches;

constexpr Seconds kSoon{0.001};
constexpr Seconds kNever{1000};

class RecoveryTest : public EngineTest {
 protected:
  RecoveryTest() { cpu_.estimate = Seconds{1e6}; }

  bool GpuIsUp() const { return engine_->devices().back().problem.empty(); }

  // Keeps the GPU busy with job 0.
  const Reply& OccupyGpu() {
    gpu_.Hold();
    const Reply& reply = Submit(NumberedJob(0));
    gpu_.AwaitBatches(1);
    return reply;
  }
};

TEST_F(RecoveryTest, ItsBatchAndItsQueueMoveToAnotherDevice) {
  gpu_.run_status = absl::UnavailableError("out of memory");
  std::vector<std::string> changes;
  Start({cpu_.device(), gpu_.device()},
        {.first_backoff = kNever,
         .on_device_change = [&](const Device& device) { changes.push_back(device.problem); }});
  const std::vector replies = {&OccupyGpu(), &Submit(NumberedJob(1)),
                               &Submit(NumberedJob(2, "abs"))};
  const Reply& pinned = Submit(Pinned(NumberedJob(3), kOpenCl));
  gpu_.Release();

  for (int id = 0; id < 3; ++id) {
    EXPECT_EQ(replies[id]->answer().backend, kCpu);
    EXPECT_THAT(FloatsOf(replies[id]->answer().outputs[0]), ElementsAre(id));
  }
  EXPECT_THAT(pinned.status(), Fails(kUnavailable, {"out of memory"}));
  EXPECT_EQ(gpu_.batches(), (Batches{{0}}));
  EXPECT_THAT(changes, ElementsAre("out of memory"));
  EXPECT_FALSE(GpuIsUp());
}

TEST_F(RecoveryTest, ItIsOpenedAgainUntilThatWorks) {
  gpu_.run_status = absl::UnavailableError("lost");
  Start({gpu_.device()}, {.first_backoff = kSoon});
  gpu_.failing_opens = 3;
  const Reply& first = OccupyGpu();
  gpu_.Release();
  EXPECT_THAT(first.status(), Fails(kUnavailable, {"lost"}));
  gpu_.run_status = absl::OkStatus();

  ASSERT_TRUE(Eventually([&] { return engine_->HasDeviceUp(); }));
  EXPECT_LT(gpu_.failing_opens, 0);
  EXPECT_EQ(Submit(NumberedJob(1)).answer().backend, kOpenCl);
}

TEST_F(RecoveryTest, WithNoDeviceLeftJobsAreToldToRetry) {
  gpu_.run_status = absl::UnavailableError("lost");
  Start({gpu_.device()}, {.first_backoff = kNever});
  EXPECT_THAT(Submit(NumberedJob(1)).status(), Fails(kUnavailable, {"lost"}));
  EXPECT_FALSE(engine_->HasDeviceUp());
  EXPECT_THAT(Refusal(NumberedJob(2)), Fails(kUnavailable, {"down"}));
}

TEST_F(RecoveryTest, AJobThatRanInPlaceIsNotRunAgain) {
  gpu_.run_status = absl::UnavailableError("lost");
  Start({cpu_.device(), gpu_.device()}, {.first_backoff = kNever});
  Job job = NumberedJob(1);
  job.outputs = job.inputs;
  EXPECT_THAT(Submit(std::move(job)).status(), Fails(kUnavailable, {"overwritten"}));
  EXPECT_THAT(cpu_.batches(), IsEmpty());
}

TEST_F(RecoveryTest, ALaunchThatHangsLosesItsJobsAndTheDeviceIsOpenedBesideIt) {
  gpu_.estimate = kSoon;
  gpu_.holds = [](const Job& job) { return IdsOf({&job, 1})[0] == 0; };
  Start({cpu_.device(), gpu_.device()}, {.device_timeout = Seconds{0.2}, .first_backoff = kSoon});
  const Tensor first_output = Floats("y", {1}, {-1});
  Job job = NumberedJob(0);
  job.outputs = {first_output};
  gpu_.Hold();
  const Answer answer = Submit(std::move(job)).answer();
  EXPECT_EQ(answer.backend, kCpu);
  EXPECT_NE(answer.outputs[0].bytes().data(), first_output.bytes().data());

  EXPECT_TRUE(Eventually([&] { return Submit(Pinned(NumberedJob(1), kOpenCl)).status().ok(); }));
  gpu_.Release();
  EXPECT_TRUE(Eventually([&] { return gpu_.open_backends == 1; }));
}

TEST_F(RecoveryTest, AnIdleDeviceRests) {
  Start({gpu_.device()}, {.idle_time = kSoon});
  EXPECT_TRUE(Eventually([&] { return gpu_.rests > 0; }));
}

}  // namespace
}  // namespace opserve
