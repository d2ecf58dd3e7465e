#include "tests/unit/fake_device.h"

#include <algorithm>
#include <memory>

#include "tests/unit/testing.h"

namespace opserve {

class FakeDevice::Opened final : public Backend {
 public:
  explicit Opened(FakeDevice& fake) : fake_(fake) {
    fake_.NoteThread();
    ++fake_.open_backends;
  }
  ~Opened() override {
    fake_.NoteThread();
    --fake_.open_backends;
  }

  Lane LaneFor(const Job& job) const override { return fake_.lane(job); }
  int bulk_lanes() const override { return 1; }
  bool IsReadyFor(const Job& /*job*/) const override { return fake_.built; }
  void GetReadyFor(const Job& /*job*/) override { fake_.built = true; }
  void Rest() override { ++fake_.rests; }
  bool Supports(const Job& job) const override { return fake_.supports(job); }
  Seconds Estimate(const Job& /*job*/) const override { return fake_.estimate; }
  absl::StatusOr<RunReport> Run(std::span<const Job> batch) override { return fake_.Run(batch); }
  absl::StatusOr<Seconds> TimeKernels(const Job& /*job*/, int /*repeats*/) override {
    return fake_.estimate;
  }

 private:
  FakeDevice& fake_;
};

Device FakeDevice::device() {
  return {.backend = kind_,
          .name = "Fake 9000",
          .open = [this]() -> absl::StatusOr<std::unique_ptr<Backend>> {
            if (!open_status.ok()) return open_status;
            if (failing_opens-- > 0) return absl::UnavailableError("still lost");
            return std::make_unique<Opened>(*this);
          }};
}

void FakeDevice::Hold() {
  const std::lock_guard lock(mutex_);
  held_ = true;
}

void FakeDevice::Release() {
  const std::lock_guard lock(mutex_);
  held_ = false;
  changed_.notify_all();
}

void FakeDevice::AwaitBatches(size_t count) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, kPatience, [&] { return batches_.size() >= count; })) {
    throw std::runtime_error("the batch never started");
  }
}

FakeDevice::Batches FakeDevice::batches() {
  const std::lock_guard lock(mutex_);
  return batches_;
}

std::vector<std::thread::id> FakeDevice::threads() {
  const std::lock_guard lock(mutex_);
  return threads_;
}

void FakeDevice::NoteThread() {
  const std::lock_guard lock(mutex_);
  threads_.push_back(std::this_thread::get_id());
}

absl::StatusOr<RunReport> FakeDevice::Run(std::span<const Job> batch) {
  NoteThread();
  std::unique_lock lock(mutex_);
  batches_.push_back(IdsOf(batch));
  changed_.notify_all();
  changed_.wait(lock, [&] { return !held_ || !holds(batch.front()); });
  if (!run_status.ok()) return run_status;
  for (const Job& job : batch) {
    std::ranges::copy(job.inputs[0].bytes(), job.outputs[0].bytes().begin());
  }
  return RunReport{.launches = 1};
}

}  // namespace opserve
