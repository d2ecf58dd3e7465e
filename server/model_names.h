// What the model name of a request stands for.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "engine/model.h"
#include "server/metrics.h"
#include "server/service.h"

namespace opserve {

inline constexpr std::string_view kModelVersion = "1";

absl::Status CheckVersion(std::string_view version);

// The model of a pipeline's name or of an inline chain.
absl::StatusOr<Model> FindModel(const Service& service, const std::string& name,
                                std::string_view version);

// The metrics' `model` label for that model.
std::string LabelOf(const Service& service, const std::string& name, const Model& model);

// FindModel for one thread, which parses a name and finds its metrics only on first sight. It
// forgets everything when full, so callers cannot grow it.
class ModelCache {
 public:
  static constexpr size_t kMaxNames = 256;

  struct Entry {
    absl::StatusOr<Model> model;
    Metrics::ModelSeries* series;  // Where its requests are counted, even if `model` is an error.
  };

  explicit ModelCache(const Service& service) : service_(service) {}

  Entry Find(const std::string& name, std::string_view version);

  // What stands for a request that names no valid model.
  Entry Refuse(const absl::Status& error) const;

  size_t size() const { return entries_.size(); }

 private:
  const Service& service_;
  absl::flat_hash_map<std::string, Entry> entries_;
};

}  // namespace opserve
