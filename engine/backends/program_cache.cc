#include "engine/backends/program_cache.h"

#include <algorithm>

#include "engine/status.h"

namespace opserve {

using kernels::gpu::Program;

Gpu::Executable* ProgramCache::Find(const Program& program, int group_size) const {
  const std::lock_guard lock(mutex_);
  const auto found = built_.find({program, group_size});
  if (found == built_.end()) return nullptr;
  found->second.last_use = ++uses_;
  return found->second.executable.get();
}

absl::StatusOr<Gpu::Executable*> ProgramCache::Get(const Program& program, int group_size) {
  if (Gpu::Executable* built = Find(program, group_size)) return built;
  const std::lock_guard one_at_a_time(building_);
  if (Gpu::Executable* built = Find(program, group_size)) return built;
  ASSIGN_OR_RETURN(std::unique_ptr<Gpu::Executable> executable, gpu_.Build(program, group_size));
  const std::lock_guard lock(mutex_);
  return (built_[{program, group_size}] = {std::move(executable), ++uses_}).executable.get();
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
