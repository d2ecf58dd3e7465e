#include "server/heap.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

namespace opserve {

void KeepFreedMemory(size_t max_inflight_bytes) {
  const auto share = [&](size_t divisor, size_t most) {
    return static_cast<int>(std::min(max_inflight_bytes / divisor, most));
  };
  mallopt(M_MMAP_THRESHOLD, 32 << 20);  // The most that it takes.
  mallopt(M_TRIM_THRESHOLD, share(16, 256 << 20));
  mallopt(M_TOP_PAD, share(64, 64 << 20));
}

void TrimHeap() { malloc_trim(0); }

// The end of a thread's part of the heap shrinks only when a block of 64 KiB or more is freed
// there.
void TrimOwnHeap() {
  void* volatile block = std::malloc(128 << 10);
  std::free(block);
}

size_t HeapInUse() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

size_t PrivateResidentBytes() {
  size_t size = 0;
  size_t resident = 0;
  size_t shared = 0;
  std::ifstream("/proc/self/statm") >> size >> resident >> shared;
  return (resident - shared) * getpagesize();
}

}  // namespace opserve
