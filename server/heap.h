// glibc's heap, from which gRPC takes all its buffers, and large tensors none.
#pragma once

#include <cstddef>

namespace opserve {

// By default glibc gives each large block back to the kernel, and the next message then pays for a
// fault on every page. This has each thread keep some, in proportion to `max_inflight_bytes`.
void KeepFreedMemory(size_t max_inflight_bytes);

// Returns to the kernel what is free, other than what threads keep.
void TrimHeap();

// Returns what this thread keeps, after KeepFreedMemory(0).
void TrimOwnHeap();

// It locks the heap, so it is not for every request.
size_t HeapInUse();

size_t PrivateResidentBytes();

}  // namespace opserve
