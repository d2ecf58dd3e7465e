#include "client/cli/tally.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace opserve::cli {
namespace {

using std::chrono::nanoseconds;

// A bucket is a small float: an exponent, and this many bits after the leading one.
constexpr int kFractionBits = 7;

size_t BucketOf(uint64_t value) {
  const int shift = std::max(static_cast<int>(std::bit_width(value)) - kFractionBits - 1, 0);
  return (static_cast<size_t>(shift) << kFractionBits) + (value >> shift);
}

uint64_t MiddleOf(size_t bucket) {
  const size_t shift = std::max<size_t>(bucket >> kFractionBits, 1) - 1;
  return ((bucket - (shift << kFractionBits)) << shift) + (uint64_t{1} << shift) / 2;
}

}  // namespace

void Histogram::Add(nanoseconds duration) {
  const size_t bucket = BucketOf(std::max<int64_t>(duration.count(), 0));
  if (bucket >= counts_.size()) counts_.resize(bucket + 1);
  ++counts_[bucket];
  ++total_;
  max_ = std::max(max_, duration);
}

void Histogram::Merge(const Histogram& other) {
  counts_.resize(std::max(counts_.size(), other.counts_.size()));
  for (size_t i = 0; i < other.counts_.size(); ++i) counts_[i] += other.counts_[i];
  total_ += other.total_;
  max_ = std::max(max_, other.max_);
}

nanoseconds Histogram::Quantile(double fraction) const {
  const auto rank = static_cast<int64_t>(std::ceil(fraction * static_cast<double>(total_)));
  if (rank >= total_) return max_;
  size_t bucket = 0;
  for (int64_t seen = counts_[0]; seen < std::max<int64_t>(rank, 1);) seen += counts_[++bucket];
  return std::min(nanoseconds(MiddleOf(bucket)), max_);
}

void Tally::Add(const Request& request, const absl::StatusOr<Response>& response,
                nanoseconds latency) {
  if (!response.ok()) {
    Errors& alike = errors[response.status().code()];
    if (alike.count++ == 0) alike.example = std::string(response.status().message());
    return;
  }
  ++requests;
  for (const auto& [name, tensor] : request.inputs) sent_bytes += std::ssize(tensor.bytes);
  for (const auto& [name, tensor] : response->outputs) received_bytes += std::ssize(tensor.bytes);
  batch_sizes += std::clamp<int64_t>(response->batch_size, 1, INT32_MAX);
  if (!response->backend.empty()) ++backends[response->backend];
  latencies.Add(latency);
}

void Tally::Merge(const Tally& other) {
  for (const auto& [code, alike] : other.errors) {
    errors[code] = {errors[code].count + alike.count, alike.example};
  }
  requests += other.requests;
  sent_bytes += other.sent_bytes;
  received_bytes += other.received_bytes;
  batch_sizes += other.batch_sizes;
  for (const auto& [name, count] : other.backends) backends[name] += count;
  latencies.Merge(other.latencies);
}

int64_t Tally::error_count() const {
  int64_t count = 0;
  for (const auto& [code, alike] : errors) count += alike.count;
  return count;
}

}  // namespace opserve::cli
