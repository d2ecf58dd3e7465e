#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "engine/sharded.h"
#include "server/plan.h"
#include "server/service.h"

namespace opserve {

// Callers send the same request again and again, with other elements. So all the rest is parsed
// and checked once, and then recognized by its bytes. It forgets everything when full, so callers
// cannot grow it. Thread-safe.
class PlanCache {
 public:
  static constexpr size_t kMaxPlans = 1024;          // For each thread.
  static constexpr size_t kMaxEnvelopeBytes = 2048;  // A longer one is parsed each time.

  struct Entry {
    std::string model_name;
    Metrics::ModelSeries& series;  // Where its requests are counted, even if `plan` is an error.
    absl::StatusOr<Plan> plan;
    std::string response_head;
  };

  explicit PlanCache(const Service& service) : service_(service) {}

  // `envelope` is a ModelInferRequest without its id and its raw entries, which have `raw_sizes`.
  std::shared_ptr<const Entry> Find(std::string envelope, std::span<const size_t> raw_sizes);

  // What stands for a request that names no valid model.
  std::shared_ptr<const Entry> Refuse(const absl::Status& error, std::string model_name = "") const;

  size_t size() const;

 private:
  using Entries = absl::flat_hash_map<std::string, std::shared_ptr<const Entry>>;

  // Using an entry writes to its counts of owners, so each thread has its own.
  struct Shelf {
    std::mutex mutex;
    Entries entries;
  };

  std::shared_ptr<const Entry> Parse(const std::string& envelope,
                                     std::span<const size_t> raw_sizes) const;

  const Service& service_;
  Sharded<Shelf> shelves_;
};

absl::Status NotARequest();

}  // namespace opserve
