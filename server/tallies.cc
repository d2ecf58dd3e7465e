#include "server/tallies.h"

namespace opserve {

void RequestTally::Record(const absl::StatusOr<Answer>& answer, Clock::time_point received) {
  last_answer = Clock::now();
  const Seconds taken = last_answer - received;
  ++by_code.at(static_cast<size_t>(answer.status().code()));
  duration.Observe(taken.count());
  if (!answer.ok()) return;
  queued.Observe(Seconds(answer->queued).count());
  success += taken;
  upload += answer->batch.upload.value_or(Seconds{});
  compute += answer->batch.compute;
  download += answer->batch.download.value_or(Seconds{});
  batches += 1 / static_cast<double>(answer->batch_size);
}

void RequestTally::Merge(const RequestTally& other) {
  std::ranges::transform(by_code, other.by_code, by_code.begin(), std::plus());
  duration.Merge(other.duration);
  last_answer = std::max(last_answer, other.last_answer);
  queued.Merge(other.queued);
  success += other.success;
  upload += other.upload;
  compute += other.compute;
  download += other.download;
  batches += other.batches;
}

void BatchTally::Record(size_t size, const RunReport& report) {
  requests.Observe(static_cast<double>(size));
  if (report.upload) upload.Observe(report.upload->count());
  compute.Observe(report.compute.count());
  if (report.download) download.Observe(report.download->count());
}

void BatchTally::Merge(const BatchTally& other) {
  requests.Merge(other.requests);
  upload.Merge(other.upload);
  compute.Merge(other.compute);
  download.Merge(other.download);
}

}  // namespace opserve
