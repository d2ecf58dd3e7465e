// The batcher and the thread pool.
#include "engine/batcher.h"

#include <future>
#include <latch>
#include <set>
#include <thread>

#include "engine/backends/thread_pool.h"
#include "tests/unit/testing.h"

namespace opserve {
namespace {

using Batches = std::vector<std::vector<int>>;

// An FP32 element of x, and one of y.
constexpr size_t kElementBytes = 8;

void Add(Batcher& batcher, Job job) { EXPECT_TRUE(batcher.Add(job)); }

Batches TakeUntilClosed(Batcher& batcher) {
  Batches batches;
  for (auto batch = batcher.Take(); !batch.empty(); batch = batcher.Take()) {
    batches.push_back(IdsOf(batch));
  }
  return batches;
}

Batches Drain(Batcher& batcher) {
  batcher.Close();
  return TakeUntilClosed(batcher);
}

TEST(Batcher, GivesTheOldestJobWithTheOthersOfItsKey) {
  Batcher batcher(1000);
  int id = 0;
  for (const char* model : {"elu", "relu", "abs", "relu", "elu(alpha=2)", "relu"}) {
    Add(batcher, NumberedJob(id++, model));
  }
  EXPECT_EQ(Drain(batcher), (Batches{{0, 4}, {1, 3, 5}, {2}}));
}

Job JobOfPriority(int id, const char* model, int priority,
                  std::chrono::milliseconds submitted = {}) {
  Job job = NumberedJob(id, model);
  job.priority = priority;
  job.submitted += submitted;
  return job;
}

TEST(Batcher, AnUrgentJobGoesFirstAndTakesItsBatchAlong) {
  Batcher batcher(2 * kElementBytes);
  Add(batcher, JobOfPriority(0, "exp", 11));
  Add(batcher, NumberedJob(1, "relu"));
  for (const int id : {2, 3, 4}) Add(batcher, NumberedJob(id, "abs"));
  Add(batcher, JobOfPriority(5, "abs", 1));
  EXPECT_EQ(Drain(batcher), (Batches{{4, 5}, {1}, {2, 3}, {0}}));
}

TEST(Batcher, UrgentJobsCannotStarveOneThatHasWaited) {
  Batcher batcher(kElementBytes);
  Add(batcher, JobOfPriority(0, "relu", 3));
  Add(batcher,
      JobOfPriority(1, "abs", 1, 2 * Batcher::kPriorityStep - std::chrono::milliseconds(1)));
  Add(batcher,
      JobOfPriority(2, "abs", 1, 2 * Batcher::kPriorityStep + std::chrono::milliseconds(1)));
  EXPECT_EQ(Drain(batcher), (Batches{{1}, {0}, {2}}));
}

TEST(Batcher, AKeyThatWasJustTakenGoesToTheBack) {
  Batcher batcher(1000);
  Add(batcher, NumberedJob(0, "relu"));
  Add(batcher, NumberedJob(1, "abs"));
  EXPECT_EQ(IdsOf(batcher.Take()), std::vector{0});
  Add(batcher, NumberedJob(2, "relu"));
  EXPECT_EQ(Drain(batcher), (Batches{{1}, {2}}));
}

TEST(Batcher, ABatchStaysWithinItsBytesUnlessItsOneJobIsLarger) {
  Batcher batcher(10 * kElementBytes);
  int id = 0;
  for (const int elements : {4, 6, 1, 11, 1, 9, 1})
    Add(batcher, NumberedJob(id++, "abs", elements));
  EXPECT_EQ(Drain(batcher), (Batches{{0, 1}, {2}, {3}, {4, 5}, {6}}));
}

TEST(Batcher, TakingAFullBatchLeavesTheNextOneOpen) {
  Batcher batcher(2 * kElementBytes);
  for (const int id : {0, 1, 2}) Add(batcher, NumberedJob(id));
  EXPECT_EQ(IdsOf(batcher.Take()), (std::vector{0, 1}));
  Add(batcher, NumberedJob(3));
  EXPECT_EQ(Drain(batcher), (Batches{{2, 3}}));
}

TEST(Batcher, ABatchStaysWithinItsNumberOfJobs) {
  Batcher batcher(1000, 2);
  for (const int id : {0, 1, 2}) Add(batcher, NumberedJob(id));
  EXPECT_EQ(Drain(batcher), (Batches{{0, 1}, {2}}));
}

TEST(Batcher, LongJobsGoOneByOne) {
  Batcher batcher(1000);
  for (const int id : {0, 1}) {
    Job job = NumberedJob(id);
    job.work = Batcher::kMaxBatchWork;
    Add(batcher, job);
  }
  EXPECT_EQ(Drain(batcher), (Batches{{0}, {1}}));
}

TEST(Batcher, OnceClosedItLeavesAJobWithTheCaller) {
  Batcher batcher(1000);
  batcher.Close();
  Job job = NumberedJob(7);
  EXPECT_FALSE(batcher.Add(job));
  EXPECT_EQ(IdsOf({&job, 1}), std::vector{7});
}

TEST(Batcher, TakeWaitsForAJobOrForClose) {
  Batcher batcher(1000);
  const auto take = [&] { return IdsOf(batcher.Take()); };
  std::future<std::vector<int>> taken = std::async(std::launch::async, take);
  Add(batcher, NumberedJob(7));
  EXPECT_EQ(taken.get(), std::vector{7});

  taken = std::async(std::launch::async, take);
  batcher.Close();
  EXPECT_THAT(taken.get(), testing::IsEmpty());
}

TEST(Batcher, JobsFromManyThreadsEachComeOutOnce) {
  constexpr int kThreads = 4;
  constexpr int kJobs = 1000;
  Batcher batcher(5 * kElementBytes);
  std::future<Batches> taken = std::async(std::launch::async, TakeUntilClosed, std::ref(batcher));
  ThreadPool(kThreads).ForEach(kJobs, [&](size_t id) {
    Add(batcher, NumberedJob(static_cast<int>(id), id % 3 == 0 ? "relu" : "abs"));
  });
  batcher.Close();

  std::vector<int> times(kJobs);
  for (const std::vector<int>& batch : taken.get()) {
    EXPECT_LE(batch.size(), 5);
    for (const int id : batch) {
      ++times[id];
      EXPECT_EQ(id % 3 == 0, batch[0] % 3 == 0);
    }
  }
  EXPECT_THAT(times, testing::Each(1));
}

TEST(ThreadPool, RunsEachIndexOnceBeforeItReturns) {
  for (const size_t threads : {1, 2, 5}) {
    ThreadPool pool(static_cast<int>(threads));
    EXPECT_EQ(pool.threads(), threads);
    for (size_t count = 0; count < 200; ++count) {
      std::vector<int> times(count);
      pool.ForEach(count, [&](size_t index) { ++times.at(index); });
      ASSERT_THAT(times, testing::Each(1));
    }
  }
}

TEST(ThreadPool, TheOwnerWorksBesideAllItsHelpers) {
  for (const int threads : {1, 4}) {
    ThreadPool pool(threads);
    std::latch together(threads);
    std::vector<std::thread::id> ids(threads);
    pool.ForEach(threads, [&](size_t index) {
      ids[index] = std::this_thread::get_id();
      together.arrive_and_wait();
    });
    EXPECT_EQ(std::set(ids.begin(), ids.end()).size(), threads);
    EXPECT_THAT(ids, testing::Contains(std::this_thread::get_id()));
  }
}

}  // namespace
}  // namespace opserve
