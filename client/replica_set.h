#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <future>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "client/address.h"
#include "client/credentials.h"
#include "client/replica.h"
#include "opserve/client_options.h"

namespace opserve::internal {

// The servers behind a client's addresses, kept up to date as names and credentials change.
// Thread-safe.
class ReplicaSet {
 public:
  enum class Reach : bool { kAny, kLocal };

  ReplicaSet(std::vector<Address> addresses, Credentials credentials, ClientOptions options);

  // Must be called once. After it, `options.resolve` is never called.
  void StopRefreshing();

  // The next replica in turn whose target is not in `tried`, and that is connected and not shunned;
  // or else connected; or else may yet connect. UNAVAILABLE if none is left.
  absl::StatusOr<Route> Pick(size_t connection, Reach reach, std::span<const std::string> tried) {
    return Next(call_turn_, connection, reach, tried);
  }

  // The same, but streams take turns among themselves, since each stands for many calls.
  absl::StatusOr<Route> PickForStream(size_t connection, Reach reach) {
    return Next(stream_turn_, connection, reach, {});
  }

  size_t size() const { return roster()->replicas.size(); }

  // One for each replica on this host.
  std::vector<Route> LocalRoutes() const;

  // False if its replica has gone from the set, or its credentials have been replaced. That can
  // change only along with `version`, which costs less to ask.
  bool IsCurrent(const Route& route) const;
  uint64_t version() const { return version_; }

  // Reads the files now. True if the token is no longer the one that `route` sent.
  bool HasNewerToken(const Route& route);

 private:
  // Never changed, only replaced.
  struct Roster {
    std::shared_ptr<const Credentials> credentials;
    std::vector<std::shared_ptr<const Replica>> replicas;
    absl::Status lookup;  // Why a name has no replicas.
  };

  absl::StatusOr<Route> Next(std::atomic<size_t>& turns, size_t connection, Reach reach,
                             std::span<const std::string> tried);
  std::shared_ptr<const Roster> roster() const;
  void LookUpNames();
  void Publish(Credentials credentials);  // With `update_mutex_` held.
  void ReloadCredentials();

  const ClientOptions options_;
  const std::vector<Address> addresses_;
  std::atomic<size_t> call_turn_;
  std::atomic<size_t> stream_turn_;
  std::atomic<uint64_t> version_ = 0;

  std::mutex update_mutex_;                  // Held to make a roster, and to change the next two.
  std::vector<std::vector<Address>> found_;  // For each of `addresses_`, what it stands for.
  absl::Status lookup_;

  mutable std::mutex roster_mutex_;
  std::shared_ptr<const Roster> roster_;

  std::promise<void> stop_;
  std::thread refresher_;  // Only if there is a name or a file to watch.
};

}  // namespace opserve::internal
