#include "engine/engine.h"

#include "engine/backends/thread_pool.h"
#include "tests/unit/engine_fixture.h"

namespace opserve {
namespace {

using enum absl::StatusCode;
using enum BackendKind;
using testing::ElementsAre;
using testing::IsEmpty;
using Batches = FakeDevice::Batches;

TEST_F(EngineTest, ALoneJobStartsWithoutWaitingForCompany) {
  Start({cpu_.device()});
  const Answer answer = Submit(NumberedJob(7, "identity", 2)).answer();
  EXPECT_THAT(FloatsOf(answer.outputs.at(0)), ElementsAre(7, 7));
  EXPECT_EQ(answer.outputs[0].info().name, "y");
  EXPECT_EQ(answer.backend, kCpu);
  EXPECT_EQ(answer.batch_size, 1);
}

TEST_F(EngineTest, WaitingJobsOfOneKeyShareABatchAndEachGetsItsOwnAnswer) {
  Start({cpu_.device()});
  OccupyCpu();
  const Reply& first = Submit(NumberedJob(1, "elu", 1));
  const Reply& other = Submit(NumberedJob(2, "relu", 2));
  const Reply& second = Submit(NumberedJob(3, "elu(alpha=2)", 3));
  EXPECT_EQ(engine_->inflight_bytes(), 8 * (1 + 1 + 2 + 3));
  EXPECT_EQ(first.count(), 0);
  cpu_.Release();

  EXPECT_THAT(FloatsOf(first.answer().outputs.at(0)), ElementsAre(1));
  EXPECT_THAT(FloatsOf(other.answer().outputs.at(0)), ElementsAre(2, 2));
  EXPECT_THAT(FloatsOf(second.answer().outputs.at(0)), ElementsAre(3, 3, 3));
  EXPECT_EQ(first.answer().batch_size, 2);
  EXPECT_EQ(other.answer().batch_size, 1);
  EXPECT_EQ(cpu_.batches(), (Batches{{0}, {1, 3}, {2}}));
}

TEST_F(EngineTest, AShareGoesOnCountingTheOutputs) {
  Start({cpu_.device()});
  Budget::Share share(engine_->budget());
  Job job = NumberedJob(1, "identity", 3);
  job.answer_share = &share;
  EXPECT_EQ(Submit(std::move(job)).status(), absl::OkStatus());
  EXPECT_EQ(engine_->inflight_bytes(), 3 * sizeof(float));
  share.Resize(100);
  EXPECT_EQ(engine_->inflight_bytes(), 100);
}

TEST_F(EngineTest, WritesToOutputsThatTheCallerSupplied) {
  Start({cpu_.device()});
  const Tensor y = Floats("y", {1}, {0});
  Job job = NumberedJob(5);
  job.outputs = {y};
  EXPECT_EQ(Submit(std::move(job)).answer().outputs.size(), 1);
  EXPECT_THAT(FloatsOf(y), ElementsAre(5));
}

TEST_F(EngineTest, AnInvalidJobNeverReachesABatch) {
  const auto pool = [](float id, float image) {
    return MakeJob("roi_pool(pooled_h=1, pooled_w=1)",
                   {Floats("x", {1, 1, 1, 1}, {id}), Rois({image, 0, 0, 0, 0})});
  };
  Start({cpu_.device()});
  OccupyCpu();
  Submit(pool(1, 0));
  EXPECT_THAT(Refusal(pool(2, 1)), IsInvalid("batch index"));
  const Reply& last = Submit(pool(3, 0));
  cpu_.Release();
  EXPECT_EQ(last.answer().batch_size, 2);
  EXPECT_EQ(cpu_.batches(), (Batches{{0}, {1, 3}}));
}

TEST_F(EngineTest, TheRequestLimitBoundsInputsAndOutputsEach) {
  Start({cpu_.device()}, {.max_request_bytes = 40});
  EXPECT_EQ(Submit(NumberedJob(1, "relu", 10)).status(), absl::OkStatus());
  EXPECT_THAT(Refusal(NumberedJob(2, "relu(y_dtype=FP16)", 11)),
              Fails(kResourceExhausted, {"inputs", "44", "40", "--max-request-bytes"}));
  EXPECT_THAT(Refusal(MakeJob("relu(y_dtype=FP32)", {Noise({11}, DataType::kInt8)})),
              Fails(kResourceExhausted, {"outputs", "44", "40", "--max-request-bytes"}));
}

TEST_F(EngineTest, AHugeOutputIsRefusedBeforeItIsAllocated) {
  Start({cpu_.device()});
  EXPECT_THAT(Refusal(MakeJob("roi_pool(pooled_h=100000000, pooled_w=100000000)",
                              {Noise({1, 1, 1, 1}), Rois({0, 0, 0, 0, 0})})),
              Fails(kResourceExhausted, {"outputs"}));
}

TEST_F(EngineTest, BinsThatOutgrowTheOutputCountToo) {
  Start({cpu_.device()}, {.max_request_bytes = 1000});
  EXPECT_THAT(Refusal(MakeJob("roi_pool(pooled_h=999, pooled_w=1)",
                              {Noise({1, 1, 1, 1}, DataType::kUint8), Rois({0, 0, 0, 0, 0})})),
              Fails(kResourceExhausted, {"working data", "8000"}));
}

TEST_F(EngineTest, MinutesOfWorkInASmallRequestAreRefused) {
  Start({cpu_.device()});
  std::vector<float> boxes;
  for (int i = 0; i < 100'000; ++i) boxes.insert(boxes.end(), {0, 0, 0, 299, 299});
  EXPECT_THAT(
      Refusal(MakeJob("roi_pool(pooled_h=1, pooled_w=1)", {Noise({1, 1, 300, 300}), Rois(boxes)})),
      Fails(kResourceExhausted, {"work"}));
}

TEST_F(EngineTest, TheScratchOfAVeryLongLineCountsAsInFlight) {
  Start({cpu_.device()}, {.max_inflight_bytes = 2'000'000});
  EXPECT_THAT(Refusal(MakeJob("argmax", {Noise({1'000'000}, DataType::kUint8)})),
              Fails(kResourceExhausted, {"--max-inflight-bytes"}));
}

TEST_F(EngineTest, OverloadInvitesARetryButAJobThatCouldNeverFitDoesNot) {
  Start({cpu_.device()}, {.max_inflight_bytes = 80});
  OccupyCpu();
  EXPECT_THAT(Refusal(NumberedJob(1, "relu", 11)),
              Fails(kResourceExhausted, {"88", "80", "--max-inflight-bytes"}));
  EXPECT_THAT(Refusal(NumberedJob(2, "relu", 10)), Fails(kUnavailable, {"retry"}));
  const Reply& fits = Submit(NumberedJob(3, "relu", 9));
  EXPECT_EQ(engine_->inflight_bytes(), 80);
  cpu_.Release();

  EXPECT_EQ(fits.status(), absl::OkStatus());
  EXPECT_EQ(Submit(NumberedJob(4, "relu", 10)).status(), absl::OkStatus());
}

TEST_F(EngineTest, RefusesAJobThatIsLateAlready) {
  Start({cpu_.device()});
  EXPECT_THAT(Refusal(Due(NumberedJob(1), Clock::now())), Fails(kDeadlineExceeded));
  EXPECT_THAT(cpu_.batches(), IsEmpty());
}

TEST_F(EngineTest, AJobThatExpiresInTheQueueLeavesItsBatch) {
  Start({cpu_.device()});
  OccupyCpu();
  // On a stalled machine these expire before they are queued, with the same outcome.
  const Clock::time_point soon = Clock::now() + std::chrono::milliseconds(50);
  const Reply& alone = Submit(Due(NumberedJob(1, "abs"), soon));
  const Reply& late = Submit(Due(NumberedJob(2), soon));
  const Reply& patient = Submit(Due(NumberedJob(3), soon + std::chrono::hours(1)));
  std::this_thread::sleep_until(soon);
  cpu_.Release();

  EXPECT_THAT(alone.status(), Fails(kDeadlineExceeded));
  EXPECT_THAT(late.status(), Fails(kDeadlineExceeded));
  EXPECT_EQ(patient.answer().batch_size, 1);
  EXPECT_EQ(cpu_.batches(), (Batches{{0}, {3}}));
}

TEST_F(EngineTest, AJobWhoseCallerHasLeftNeverRuns) {
  Start({cpu_.device()});
  OccupyCpu();
  std::atomic<bool> left = false;
  Job job = NumberedJob(1);
  job.cancelled = &left;
  const Reply& reply = Submit(job);
  left = true;
  EXPECT_THAT(Refusal(job), Fails(kCancelled));
  cpu_.Release();
  EXPECT_THAT(reply.status(), Fails(kCancelled));
  EXPECT_EQ(cpu_.batches(), (Batches{{0}}));
}

TEST_F(EngineTest, ACpuErrorReachesEveryJobOfItsBatchAndNoLaterOne) {
  cpu_.run_status = absl::UnavailableError("the device was lost");
  Start({cpu_.device()});
  const std::vector replies = {&OccupyCpu(), &Submit(NumberedJob(1)), &Submit(NumberedJob(2))};
  cpu_.Release();
  for (const Reply* reply : replies) EXPECT_THAT(reply->status(), Fails(kUnavailable, {"lost"}));

  cpu_.run_status = absl::OkStatus();
  EXPECT_EQ(Submit(NumberedJob(3)).status(), absl::OkStatus());
}

TEST_F(EngineTest, ReportsEachBatchBeforeItsJobsAreAnswered) {
  using Seen = std::tuple<BackendKind, size_t, bool, size_t>;
  std::vector<Seen> seen;
  Start({cpu_.device()},
        {.on_batch = [&](const Device& device, size_t jobs, const absl::StatusOr<RunReport>& run) {
          seen.emplace_back(device.backend, jobs, run.ok(), engine_->inflight_bytes());
        }});
  OccupyCpu();
  Submit(NumberedJob(1));
  const Reply& last = Submit(NumberedJob(2));
  cpu_.Release();
  EXPECT_EQ(last.status(), absl::OkStatus());
  cpu_.run_status = absl::UnavailableError("lost");
  EXPECT_THAT(Submit(NumberedJob(3)).status(), Fails(kUnavailable));
  EXPECT_THAT(
      seen, ElementsAre(Seen{kCpu, 1, true, 24}, Seen{kCpu, 2, true, 16}, Seen{kCpu, 1, false, 8}));
}

TEST_F(EngineTest, AGpuThatFailsToOpenStopsTheStart) {
  gpu_.open_status = absl::UnavailableError("no memory");
  EXPECT_THAT(Engine::Start({cpu_.device(), gpu_.device()}, {}).status(),
              Fails(kUnavailable, {"opencl", "Fake 9000", "no memory"}));
  EXPECT_EQ(cpu_.threads().size(), 2) << "the CPU should have been opened and closed";
}

TEST_F(EngineTest, ABrokenGpuCanBeLeftOutButNotTheCpu) {
  gpu_.open_status = absl::UnavailableError("no memory");
  Start({gpu_.device(), cpu_.device()}, {.skip_broken_gpus = true});
  EXPECT_EQ(engine_->devices().at(0).problem, "no memory");
  EXPECT_EQ(engine_->devices().at(1).problem, "");
  EXPECT_EQ(Submit(NumberedJob(1)).answer().backend, kCpu);
  EXPECT_THAT(Refusal(Pinned(NumberedJob(2), kOpenCl)), Fails(kUnavailable, {"opencl", "down"}));

  cpu_.open_status = absl::UnavailableError("no threads");
  EXPECT_THAT(Engine::Start({cpu_.device()}, {.skip_broken_gpus = true}).status(),
              Fails(kUnavailable, {"cpu", "no threads"}));
}

TEST_F(EngineTest, OneThreadOpensRunsAndDestroysABackEnd) {
  Start({gpu_.device()});
  Submit(NumberedJob(1));
  engine_.reset();
  const std::vector<std::thread::id> threads = gpu_.threads();
  ASSERT_EQ(threads.size(), 3);
  EXPECT_THAT(threads, testing::Each(threads[0]));
  EXPECT_NE(threads[0], std::this_thread::get_id());
}

TEST_F(EngineTest, DestructionAnswersEveryAcceptedJob) {
  Start({cpu_.device()});
  std::vector replies = {&OccupyCpu()};
  for (const OperatorSpec& spec : Catalogue()) {
    if (spec.activation != nullptr) replies.push_back(&Submit(NumberedJob(1, spec.name)));
  }
  const std::jthread releaser([this] { cpu_.Release(); });
  engine_.reset();
  for (const Reply* reply : replies) {
    ASSERT_EQ(reply->count(), 1);
    EXPECT_EQ(reply->status(), absl::OkStatus());
  }
}

TEST_F(EngineTest, ManyCallersEachGetTheirOwnAnswerWithinTheLimit) {
  constexpr size_t kLimit = 100;
  Start({cpu_.device(), gpu_.device()}, {.max_inflight_bytes = kLimit});
  ThreadPool(8).ForEach(1000, [&](size_t index) {
    const int id = static_cast<int>(index);
    const int count = 1 + id % 5;
    while (true) {
      const Reply& reply = Submit(NumberedJob(id, id % 3 == 0 ? "relu" : "abs", count));
      EXPECT_LE(engine_->inflight_bytes(), kLimit);
      if (!absl::IsUnavailable(reply.status())) {
        EXPECT_EQ(FloatsOf(reply.answer().outputs.at(0)), std::vector<float>(count, id));
        return;
      }
      std::this_thread::yield();
    }
  });
}

}  // namespace
}  // namespace opserve
