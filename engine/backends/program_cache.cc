#include "engine/backends/program_cache.h"

#include <algorithm>

#include "engine/status.h"

namespace opserve {

using kernels::gpu::Program;

bool ProgramCache::Has(const Program& program) const {
  const std::lock_guard lock(mutex_);
  return built_.contains(program);
}

std::shared_ptr<Gpu::Executable> ProgramCache::Find(const Program& program) {
  const std::lock_guard lock(mutex_);
  const auto found = built_.find(program);
  if (found == built_.end()) return nullptr;
  found->second.last_use = ++uses_;
  return found->second.executable;
}

absl::StatusOr<std::shared_ptr<Gpu::Executable>> ProgramCache::Get(const Program& program) {
  if (auto built = Find(program)) return built;
  const std::lock_guard one_at_a_time(building_);
  if (auto built = Find(program)) return built;
  ASSIGN_OR_RETURN(std::unique_ptr<Gpu::Executable> executable, gpu_.Build(program));
  const std::lock_guard lock(mutex_);
  return (built_[program] = {std::move(executable), ++uses_}).executable;
}

void ProgramCache::Trim() {
  constexpr size_t kMaxPrograms = 512;
  const std::lock_guard lock(mutex_);
  while (built_.size() > kMaxPrograms) {
    built_.erase(std::min_element(built_.begin(), built_.end(), [](const auto& a, const auto& b) {
      return a.second.last_use < b.second.last_use;
    }));
  }
}

}  // namespace opserve
