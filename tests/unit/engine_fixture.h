#pragma once

#include <atomic>
#include <deque>
#include <future>

#include "engine/engine.h"
#include "tests/unit/fake_device.h"
#include "tests/unit/testing.h"

namespace opserve {

// Where a job's answer arrives.
class Reply {
 public:
  void Receive(absl::StatusOr<Answer> answer) {
    if (++count_ == 1) promise_.set_value(std::move(answer));
  }

  int count() const { return count_; }

  // These wait for the answer.
  Answer answer() const { return Must(Await()); }
  absl::Status status() const { return Await().status(); }

 private:
  const absl::StatusOr<Answer>& Await() const {
    if (future_.wait_for(kPatience) != std::future_status::ready) {
      throw std::runtime_error("the job was never answered");
    }
    return future_.get();
  }

  std::atomic<int> count_ = 0;
  std::promise<absl::StatusOr<Answer>> promise_;
  std::shared_future<absl::StatusOr<Answer>> future_ = promise_.get_future();
};

inline Job Pinned(Job job, BackendKind backend) {
  job.backend = backend;
  return job;
}

inline Job Due(Job job, Clock::time_point deadline) {
  job.deadline = deadline;
  return job;
}

// Every test also checks that each job is answered exactly once, and gives its bytes back.
class EngineTest : public testing::Test {
 protected:
  void Start(const std::vector<Device>& devices, EngineOptions options = {}) {
    engine_ = Must(Engine::Start(devices, std::move(options)));
  }

  const Reply& Submit(Job job) {
    Reply& reply = NewReply();
    job.done = [&reply](absl::StatusOr<Answer> answer) { reply.Receive(std::move(answer)); };
    engine_->Submit(std::move(job));
    return reply;
  }

  // The status of a job that must be answered before Submit returns.
  absl::Status Refusal(Job job) {
    const Reply& reply = Submit(std::move(job));
    return reply.count() == 1 ? reply.status() : absl::OkStatus();
  }

  // Keeps the CPU busy with job 0, of 8 bytes, so that later jobs wait.
  const Reply& OccupyCpu() {
    cpu_.Hold();
    const Reply& reply = Submit(NumberedJob(0));
    cpu_.AwaitBatches(1);
    return reply;
  }

  void TearDown() override {
    cpu_.Release();
    gpu_.Release();
    if (engine_ != nullptr) {
      for (const Reply& reply : replies_) reply.status().IgnoreError();
      EXPECT_EQ(engine_->inflight_bytes(), 0);
    }
    engine_.reset();
    for (const Reply& reply : replies_) EXPECT_EQ(reply.count(), 1);
  }

 private:
  Reply& NewReply() {
    const std::lock_guard lock(mutex_);
    return replies_.emplace_back();
  }

  std::mutex mutex_;
  std::deque<Reply> replies_;

 protected:
  FakeDevice cpu_{BackendKind::kCpu};
  FakeDevice gpu_{BackendKind::kOpenCl};
  std::unique_ptr<Engine> engine_;
};

}  // namespace opserve
