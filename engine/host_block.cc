#include "engine/host_block.h"

#include <sys/mman.h>

#include <ranges>
#include <utility>

namespace opserve {

HostBlock::~HostBlock() {
  for (const auto& let_go : holders_ | std::views::reverse) let_go();
  munmap(bytes_.data(), bytes_.size());
}

void HostBlock::BeforeUnmap(std::function<void()> let_go) {
  const std::lock_guard lock(mutex_);
  holders_.push_back(std::move(let_go));
}

}  // namespace opserve
