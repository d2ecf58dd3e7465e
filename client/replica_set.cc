#include "client/replica_set.h"

#include <absl/random/random.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "client/annotate.h"

namespace opserve::internal {
namespace {

enum class Prospect { kDown, kConnecting, kConnected };

Prospect ProspectOf(const Route& route) {
  if (route.state == GRPC_CHANNEL_READY) return Prospect::kConnected;
  return route.state == GRPC_CHANNEL_TRANSIENT_FAILURE ? Prospect::kDown : Prospect::kConnecting;
}

}  // namespace

ReplicaSet::ReplicaSet(std::vector<Address> addresses, Credentials credentials,
                       ClientOptions options)
    : options_(std::move(options)),
      addresses_(std::move(addresses)),
      // So that many clients that each make one call, or open one stream, spread out too.
      call_turn_(absl::Uniform<uint16_t>(absl::BitGen())),
      stream_turn_(call_turn_.load()),
      found_(addresses_.size()) {
  const bool watch = credentials.tls || !credentials.authorization.empty() ||
                     std::ranges::any_of(addresses_, &Address::is_name);
  LookUpNames();
  Publish(std::move(credentials));
  if (!watch) return;
  refresher_ = std::thread([this, stop = stop_.get_future()] {
    // Capped, because the standard library overflows on an endless wait.
    const auto interval =
        absl::ToChronoMilliseconds(std::min(options_.refresh_interval, absl::Hours(24 * 365)));
    while (stop.wait_for(interval) == std::future_status::timeout) {
      LookUpNames();
      ReloadCredentials();
    }
  });
}

void ReplicaSet::StopRefreshing() {
  stop_.set_value();
  if (refresher_.joinable()) refresher_.join();
}

absl::StatusOr<Route> ReplicaSet::Next(std::atomic<size_t>& turns, size_t connection, Reach reach,
                                       std::span<const std::string> tried) {
  const std::shared_ptr<const Roster> now = roster();
  const size_t count = now->replicas.size();
  const size_t turn = count > 1 ? turns++ : 0;
  size_t candidates = 0;
  std::optional<Route> best;
  for (size_t skipped = 0; skipped < count; ++skipped) {
    const std::shared_ptr<const Replica>& replica = now->replicas[(turn + skipped) % count];
    if (reach == Reach::kLocal && !replica->address.is_local()) continue;
    if (std::ranges::count(tried, replica->address.target()) > 0) continue;
    Route route = {replica, now->credentials, connection};
    route.state = route.channel().GetState(/*try_to_connect=*/true);
    if (route.state == GRPC_CHANNEL_READY && replica->standing.Admit()) {
      if (skipped > 0) turns += skipped;  // Otherwise it would take the skipped ones' whole share.
      route.trial = replica->standing.shunned();
      return route;
    }
    ++candidates;
    if (!best || ProspectOf(route) > ProspectOf(*best)) best = std::move(route);
  }
  if (best) {
    best->premature = candidates > 1 && ProspectOf(*best) == Prospect::kConnecting;
    if (best->premature) --turns;  // The caller will be back.
    return *std::move(best);
  }
  if (!tried.empty()) return absl::UnavailableError("every replica has been tried");
  if (count == 0) return now->lookup;
  return absl::FailedPreconditionError(
      "shared memory needs a server at a loopback address or a Unix socket");
}

std::vector<Route> ReplicaSet::LocalRoutes() const {
  const std::shared_ptr<const Roster> now = roster();
  std::vector<Route> routes;
  for (const std::shared_ptr<const Replica>& replica : now->replicas) {
    if (replica->address.is_local()) routes.push_back({replica, now->credentials});
  }
  return routes;
}

bool ReplicaSet::IsCurrent(const Route& route) const {
  const std::shared_ptr<const Roster> now = roster();
  return std::ranges::count(now->replicas, route.replica) > 0 &&
         now->credentials->authorization == route.credentials->authorization;
}

bool ReplicaSet::HasNewerToken(const Route& route) {
  if (options_.token_file.empty()) return false;
  ReloadCredentials();
  return roster()->credentials->authorization != route.credentials->authorization;
}

std::shared_ptr<const ReplicaSet::Roster> ReplicaSet::roster() const {
  const std::lock_guard lock(roster_mutex_);
  return roster_;
}

void ReplicaSet::LookUpNames() {
  for (size_t i = 0; i < addresses_.size(); ++i) {
    const Address& address = addresses_[i];
    absl::StatusOr<std::vector<std::string>> ips;
    std::vector<Address> found;
    if (address.is_name()) {
      ips = options_.resolve ? options_.resolve(address.host()) : LookUp(address.host());
      for (const std::string& ip : ips.value_or(std::vector<std::string>())) {
        found.push_back(address.At(ip));
      }
      std::erase_if(found, [](const Address& each) { return each.is_name(); });
      std::ranges::sort(found, {}, &Address::target);  // Name servers shuffle them.
    } else {
      found.push_back(address);
    }
    const std::lock_guard lock(update_mutex_);
    if (!found.empty()) {
      found_[i] = std::move(found);
    } else {  // The last answer stays, so that calls outlast a name server that is down.
      lookup_ = Annotate(
          "cannot look up " + address.host(),
          absl::UnavailableError(ips.ok() ? "it has no IP address" : ips.status().message()));
    }
  }
}

void ReplicaSet::ReloadCredentials() {
  const std::lock_guard lock(update_mutex_);
  Publish(roster()->credentials->Reloaded(options_));
}

void ReplicaSet::Publish(Credentials credentials) {
  // Connections stay, unless they were made with other certificates. Calls keep those they use.
  const std::shared_ptr<const Roster> old = roster();
  std::span<const std::shared_ptr<const Replica>> reusable;
  if (old && old->credentials->tls == credentials.tls) reusable = old->replicas;

  Roster next = {.lookup = lookup_};
  for (const std::vector<Address>& found : found_) {
    for (const Address& address : found) {
      const auto same = [&](const std::shared_ptr<const Replica>& replica) {
        return replica->address.target() == address.target();
      };
      if (std::ranges::any_of(next.replicas, same)) continue;
      const auto kept = std::ranges::find_if(reusable, same);
      next.replicas.push_back(kept != reusable.end()
                                  ? *kept
                                  : std::make_shared<Replica>(address, credentials.tls, options_));
    }
  }
  next.credentials = std::make_shared<Credentials>(std::move(credentials));
  const std::lock_guard lock(roster_mutex_);
  roster_ = std::make_shared<Roster>(std::move(next));
  ++version_;
}

}  // namespace opserve::internal
