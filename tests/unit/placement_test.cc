// Which device, and which of its threads, runs a job.
#include "tests/server/eventually.h"
#include "tests/unit/engine_fixture.h"

namespace opserve {
namespace {

using enum absl::StatusCode;
using enum BackendKind;
using testing::IsEmpty;
using Batches = FakeDevice::Batches;

TEST_F(EngineTest, PlacesAJobWhereItWouldFinishFirst) {
  cpu_.estimate = Seconds{2};
  gpu_.estimate = Seconds{5};
  Start({gpu_.device(), cpu_.device()});
  gpu_.Hold();
  OccupyCpu();
  std::vector<const Reply*> replies;
  for (const int id : {1, 2, 3}) replies.push_back(&Submit(NumberedJob(id)));
  cpu_.Release();
  gpu_.Release();

  EXPECT_EQ(replies[0]->answer().backend, kCpu);     // In 4 seconds, against 5.
  EXPECT_EQ(replies[1]->answer().backend, kOpenCl);  // In 5, against 6.
  EXPECT_EQ(replies[2]->answer().backend, kCpu);     // In 6, against 10.
}

TEST_F(EngineTest, ABusyDeviceDoesNotHoldUpAnother) {
  Start({cpu_.device(), gpu_.device()});
  const Reply& held = OccupyCpu();
  EXPECT_EQ(Submit(NumberedJob(1)).answer().backend, kOpenCl);
  EXPECT_EQ(held.count(), 0);
}

TEST_F(EngineTest, APinOverridesTheEstimate) {
  gpu_.estimate = Seconds{1000};
  Start({cpu_.device(), gpu_.device()});
  EXPECT_EQ(Submit(Pinned(NumberedJob(1), kOpenCl)).answer().backend, kOpenCl);
  EXPECT_THAT(Refusal(Pinned(NumberedJob(2), kGles)), IsInvalid("'backend'", "'gles'"));
  EXPECT_THAT(cpu_.batches(), IsEmpty());
}

TEST_F(EngineTest, AnUnsupportedJobFallsThroughUnlessItIsPinned) {
  cpu_.estimate = Seconds{1000};
  gpu_.supports = [](const Job& job) {
    return std::holds_alternative<kernels::Elementwise>(job.stages[0].operation);
  };
  Start({gpu_.device(), cpu_.device()});
  EXPECT_EQ(Submit(NumberedJob(1, "relu")).answer().backend, kOpenCl);
  EXPECT_EQ(Submit(NumberedJob(2, "softmax")).answer().backend, kCpu);
  EXPECT_THAT(Refusal(Pinned(NumberedJob(3, "softmax"), kOpenCl)),
              Fails(kUnimplemented, {"opencl"}));
}

TEST_F(EngineTest, AJobThatNoDeviceSupportsIsUnimplemented) {
  gpu_.supports = [](const Job&) { return false; };
  Start({gpu_.device()});
  EXPECT_THAT(Refusal(NumberedJob(1)), Fails(kUnimplemented, {"no running back end"}));
}

TEST_F(EngineTest, ATinyJobRunsOnItsCallersThread) {
  cpu_.lane = [](const Job&) { return Lane::kCaller; };
  Start({cpu_.device()});
  EXPECT_EQ(Submit(NumberedJob(1)).count(), 1);
  EXPECT_EQ(cpu_.threads().back(), std::this_thread::get_id());
}

TEST_F(EngineTest, ALargeJobDoesNotHoldUpSmallOnes) {
  cpu_.lane = [](const Job& job) { return job.bytes() > 100 ? Lane::kBulk : Lane::kExpress; };
  cpu_.holds = [](const Job& job) { return job.bytes() > 100; };
  Start({cpu_.device()});
  cpu_.Hold();
  const Reply& large = Submit(NumberedJob(0, "relu", 100));
  cpu_.AwaitBatches(1);
  EXPECT_EQ(Submit(NumberedJob(1, "relu")).status(), absl::OkStatus());
  EXPECT_EQ(large.count(), 0);
}

TEST_F(EngineTest, EveryGpuOfABackEndIsUsed) {
  FakeDevice second(kOpenCl);
  Start({gpu_.device(), second.device()});
  gpu_.Hold();
  Submit(Pinned(NumberedJob(0), kOpenCl));
  EXPECT_EQ(Submit(Pinned(NumberedJob(1), kOpenCl)).status(), absl::OkStatus());
  EXPECT_EQ(second.batches(), (Batches{{1}}));
  gpu_.Release();
  engine_.reset();
}

TEST_F(EngineTest, AJobGoesElsewhereWhileItsProgramIsBuiltForTheNext) {
  cpu_.estimate = Seconds{0.1};
  gpu_.estimate = Seconds{0.001};
  gpu_.built = false;
  Start({cpu_.device(), gpu_.device()});
  EXPECT_EQ(Submit(NumberedJob(1)).answer().backend, kCpu);
  ASSERT_TRUE(Eventually([&] { return gpu_.built.load(); }));
  EXPECT_EQ(Submit(NumberedJob(2)).answer().backend, kOpenCl);
}

TEST(Calibration, FollowsWhatIsMeasuredForEachKindOfJob) {
  const auto calibration = std::make_unique<Calibration>();
  const Job job = PreparedJob("relu", {Noise({100})});
  calibration->Observe(job, 1000);
  EXPECT_LE(calibration->Factor(job), 1.25) << "one slow run should count for little";
  for (const double ratio : {8.0, 0.1}) {
    for (int i = 0; i < 40; ++i) calibration->Observe(job, ratio);
    EXPECT_NEAR(calibration->Factor(job), ratio, ratio / 100);
  }
  // Kinds may share an entry by chance, but not two of these.
  int untouched = 0;
  for (const int64_t size : {1, 1000, 100'000}) {
    untouched += calibration->Factor(PreparedJob("relu", {Noise({size})})) == 1 ? 1 : 0;
  }
  EXPECT_GE(untouched, 2);
}

TEST(Calibration, ADeviceThatOnceLookedSlowIsTriedAgain) {
  const auto calibration = std::make_unique<Calibration>();
  const Job job = PreparedJob("relu", {Noise({100})});
  for (int i = 0; i < 100; ++i) calibration->Observe(job, 100);
  for (int i = 0; i < 10'000; ++i) calibration->PassOver(job);
  EXPECT_NEAR(calibration->Factor(job), 0.25, 0.01);
}

}  // namespace
}  // namespace opserve
