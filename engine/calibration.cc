#include "engine/calibration.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <string_view>
#include <tuple>

namespace opserve {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

// A device that is twice as slow gets one job in 350, and one that is four times as slow none.
constexpr float kHopeStep = 0.998f;
constexpr float kMostHope = 0.25f;

}  // namespace

size_t Calibration::IndexOf(const Job& job) {
  const std::tuple kind(std::string_view(job.chain.key()), std::bit_width(job.bytes()),
                        std::ilogb(job.work + 1), job.inputs.front().shared());
  return absl::Hash<decltype(kind)>()(kind) % kEntries;
}

double Calibration::Factor(const Job& job) const {
  const Entry& entry = entries_[IndexOf(job)];
  return entry.ratio.load(kRelaxed) * entry.hope.load(kRelaxed);
}

void Calibration::Observe(const Job& job, double ratio) {
  Entry& entry = entries_[IndexOf(job)];
  const float old = entry.ratio.load(kRelaxed);
  // One slow run, as when memory is first pinned, must not rule a device out.
  const float seen = std::min(static_cast<float>(ratio), 2 * old);
  entry.ratio.store(old + (seen - old) / 4, kRelaxed);
  entry.hope.store(1, kRelaxed);
}

void Calibration::PassOver(const Job& job) {
  Entry& entry = entries_[IndexOf(job)];
  const float hope = entry.hope.load(kRelaxed);
  const float ratio = entry.ratio.load(kRelaxed);
  if (hope > kMostHope) {
    entry.hope.store(hope * kHopeStep, kRelaxed);
  } else if (ratio > 1) {  // What was measured during a bad spell fades too.
    entry.ratio.store(ratio * kHopeStep, kRelaxed);
  }
}

}  // namespace opserve
