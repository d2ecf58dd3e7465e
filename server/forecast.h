#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>

#include "engine/job.h"

namespace opserve {

// Under overload, receiving the requests that are then refused can take all the time there is. This
// remembers how much room each connection's requests have needed, so that the next one can be
// refused unread. A connection that also sends small requests is always read. Thread-safe.
class Forecast {
 public:
  // For a second after a request found no room. At other times there is no need to call the rest.
  bool overloaded() const;
  void NoteOverload();

  void NoteNeed(const std::string& peer, size_t bytes);

  // The least that one of its recent requests needed. It is 0 for a stranger, and now and then for
  // any connection, in case its requests have changed.
  size_t LeastNeed(const std::string& peer);

 private:
  struct History {
    size_t least = SIZE_MAX;  // In this run of requests.
    size_t least_before = 0;  // In the last.
    int noted = 0;
    int asked = 0;
  };

  std::atomic<Clock::time_point> overloaded_until_ = Clock::time_point::min();
  std::mutex mutex_;
  absl::flat_hash_map<std::string, History> by_peer_;
};

}  // namespace opserve
