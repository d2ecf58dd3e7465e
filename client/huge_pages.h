#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>

namespace opserve {

// malloc maps a block of this size afresh each time. Faulting it in 4 KiB at a time can take longer
// than the rest of a call.
inline constexpr size_t kLargeBlockBytes = size_t{32} << 20;

// For a new block, before its first use. It is only advice, so failure does not matter.
inline void PreferHugePages(void* data, size_t size) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (size >= kLargeBlockBytes && std::align(kHugePage, kHugePage, data, size) != nullptr) {
    madvise(data, size / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
}

}  // namespace opserve
