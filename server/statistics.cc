#include "server/statistics.h"

#include <chrono>
#include <cmath>

namespace opserve {
namespace {

void Add(Seconds duration, inference::StatisticDuration& total) {
  total.set_count(total.count() + 1);
  total.set_ns(total.ns() + std::chrono::round<std::chrono::nanoseconds>(duration).count());
}

}  // namespace

void Statistics::Record(const absl::StatusOr<Answer>& answer, Clock::duration duration) {
  const auto now = std::chrono::system_clock::now();
  const std::lock_guard lock(mutex_);
  last_request_ = now;
  if (!answer.ok()) return Add(duration, *totals_.mutable_fail());
  Add(duration, *totals_.mutable_success());
  Add(answer->queued, *totals_.mutable_queue());
  Add(answer->batch.upload.value_or(Seconds{}), *totals_.mutable_compute_input());
  Add(answer->batch.compute, *totals_.mutable_compute_infer());
  Add(answer->batch.download.value_or(Seconds{}), *totals_.mutable_compute_output());
  batches_ += 1 / static_cast<double>(answer->batch_size);
}

void Statistics::Describe(inference::ModelStatistics& statistics) const {
  const std::lock_guard lock(mutex_);
  statistics.set_last_inference(
      std::chrono::floor<std::chrono::milliseconds>(last_request_.time_since_epoch()).count());
  statistics.set_inference_count(totals_.success().count());
  statistics.set_execution_count(std::llround(batches_));
  *statistics.mutable_inference_stats() = totals_;
}

}  // namespace opserve
