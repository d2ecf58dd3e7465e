#include "server/plan_cache.h"

#include <mutex>
#include <utility>

#include "engine/status.h"
#include "server/model_names.h"
#include "server/response.h"

namespace opserve {

absl::Status NotARequest() { return Invalid("the message is not a valid ModelInferRequest"); }

std::shared_ptr<const PlanCache::Entry> PlanCache::Find(std::string envelope,
                                                        std::span<const size_t> raw_sizes) {
  const size_t envelope_bytes = envelope.size();
  if (envelope_bytes + raw_sizes.size_bytes() > kMaxEnvelopeBytes)
    return Parse(envelope, raw_sizes);

  std::string key = std::move(envelope);
  key.append(reinterpret_cast<const char*>(raw_sizes.data()), raw_sizes.size_bytes());
  key.push_back(static_cast<char>(raw_sizes.size()));
  auto& [mutex, entries] = shelves_.mine();
  const std::lock_guard lock(mutex);
  if (const auto found = entries.find(key); found != entries.end()) return found->second;
  std::shared_ptr<const Entry> entry = Parse(key.substr(0, envelope_bytes), raw_sizes);
  if (!entry->plan.ok()) return entry;
  if (entries.size() == kMaxPlans) entries.clear();
  return entries[key] = std::move(entry);
}

std::shared_ptr<const PlanCache::Entry> PlanCache::Parse(const std::string& envelope,
                                                         std::span<const size_t> raw_sizes) const {
  inference::ModelInferRequest request;
  if (!request.ParseFromString(envelope)) return Refuse(NotARequest());
  const std::string& name = request.model_name();
  absl::StatusOr<NamedModel> named = FindModel(service_, name, request.model_version());
  if (!named.ok()) return Refuse(named.status(), name);

  Metrics& metrics = service_.metrics;
  Entry entry = {
      name, named->inline_chain ? metrics.ForChain(named->label) : metrics.ForName(named->label),
      Plan::Make(std::move(named->model), request, raw_sizes)};
  if (entry.plan.ok()) {
    entry.response_head = EncodeResponseHead(name, *entry.plan, entry.plan->chain.outputs());
  }
  return std::make_shared<Entry>(std::move(entry));
}

std::shared_ptr<const PlanCache::Entry> PlanCache::Refuse(const absl::Status& error,
                                                          std::string model_name) const {
  return std::make_shared<Entry>(Entry{std::move(model_name), service_.metrics.invalid(), error});
}

size_t PlanCache::size() const {
  size_t size = 0;
  shelves_.ForEach([&](Shelf& shelf) {
    const std::lock_guard lock(shelf.mutex);
    size += shelf.entries.size();
  });
  return size;
}

}  // namespace opserve
