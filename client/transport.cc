#include "client/transport.h"

#include <utility>

namespace opserve::internal {

Transport::Transport(std::vector<Address> addresses, Credentials credentials, ClientOptions options)
    : options_(std::move(options)),
      replicas_(std::move(addresses), std::move(credentials), options_) {
  while (std::ssize(lanes_) < options_.connections) {
    lanes_.push_back(std::make_shared<Lane>(lanes_.size()));
  }
}

Lane& Transport::NextLane() { return *lanes_[turn_++ % lanes_.size()]; }

Lane& Transport::LaneForCall() {
  for (const std::shared_ptr<Lane>& lane : lanes_) {
    if (lane.get() == Lane::Current()) return *lane;
  }
  return NextLane();
}

void Transport::Close() {
  for (const std::shared_ptr<Lane>& lane : lanes_) lane->Close();
  for (const std::shared_ptr<Lane>& lane : lanes_) lane->Join();
  replicas_.StopRefreshing();
}

}  // namespace opserve::internal
