#pragma once

#include <grpcpp/alarm.h>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "client/errand.h"
#include "client/lane.h"
#include "client/transport.h"

namespace opserve::internal {

// Sees an errand through as many unary RPCs as it takes. All rules for retrying are here.
class UnaryCall final : public Activity {
 public:
  using Callback = std::function<void(Reply)>;

  // Does the I/O on the calling thread, which saves two thread switches.
  static Reply Run(const std::shared_ptr<Transport>& transport, Errand errand);

  // Calls `done` once: on the lane's thread, or at once if nothing is sent. With `failure`, it
  // carries on from an attempt that was made elsewhere.
  static void Launch(const std::shared_ptr<Transport>& transport, Lane& lane, Errand errand,
                     Callback done, const Failure* failure = nullptr);

  void Cancel() override;

 private:
  UnaryCall(std::shared_ptr<Transport> transport, Lane& lane, grpc::CompletionQueue& queue,
            Errand errand, Callback done);

  // Each of these ends by starting an RPC or a pause, or with End, which deletes the call. So the
  // caller must not touch it afterwards.
  void Attempt();
  void Send();
  void Received();
  void Failed(const absl::Status& status, bool sent);
  void TryAnother(const absl::Status& status);
  void AwaitConnection();
  void BackOff();
  void PauseUntil(absl::Time resume);
  void End(Reply reply);

  bool LacksARegion(const absl::Status& status) const;

  const std::shared_ptr<Transport> transport_;
  Lane& lane_;
  grpc::CompletionQueue& queue_;
  const Errand errand_;
  Callback done_;
  Event received_ = [this](bool) { Received(); };
  Event paused_ = [this](bool) { Attempt(); };

  Route route_;
  size_t regions_registered_ = 0;  // On this route.
  bool registering_ = false;
  absl::Status in_doubt_;  // Of an attempt that may be running, while its replica is asked after.
  absl::Duration connection_pause_;
  std::vector<std::string> tried_;  // Targets, since the last pause.
  absl::Status error_;              // The latest that was worth a retry.
  int pauses_ = 0;
  absl::Time give_up_;  // Set by the first pause.

  std::mutex mutex_;  // Guards the rest against Cancel.
  bool cancelled_ = false;
  std::optional<Exchange> exchange_;
  std::optional<grpc::Alarm> pause_;
};

}  // namespace opserve::internal
