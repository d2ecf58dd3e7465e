// The opserve client.
//
//   absl::StatusOr<Client> client = Client::Create("127.0.0.1:8001");
//   absl::StatusOr<Response> response =
//       client->Call({.model = "softmax", .inputs = {{"x", TensorView::Of(logits, {1, 1000})}}});
//   absl::StatusOr<std::span<const float>> y = response->Values<float>("y");
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <functional>
#include <future>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "opserve/client_options.h"
#include "opserve/request.h"
#include "opserve/server_info.h"
#include "opserve/tensor_view.h"

namespace opserve {

namespace internal {
class OrderedCalls;
class Region;
class Transport;
}  // namespace internal

class SharedMemory;
class Stream;

// Calls one server, or its replicas in turn. Connections are opened by the first call and reopened
// when they break. Any number of threads may share it. Errors keep the server's code and message;
// an answer that makes no sense is INTERNAL.
class Client {
 public:
  using Callback = std::function<void(absl::StatusOr<Response>)>;

  static constexpr std::string_view kDefaultAddress = "127.0.0.1:8001";

  // `addresses` has one HOST:PORT or unix:PATH, or several between commas. Each IP address of a
  // host name is a replica. A server that is not there makes calls UNAVAILABLE.
  static absl::StatusOr<Client> Create(std::string_view addresses, ClientOptions options = {});

  Client(Client&&) noexcept = default;
  Client& operator=(Client&&) = delete;

  // Ends the calls in flight, on streams too, with CANCELLED, and waits for their callbacks. A
  // callback may destroy the client too; the remaining callbacks of its thread then run after it.
  ~Client();

  absl::StatusOr<Response> Call(const Request& request) const;

  // These return at once, and are then done with `request` and with inputs that have no owner and
  // are not in shared memory. `done` runs exactly once: on a connection's thread, where it holds up
  // other callbacks and must not throw or wait for a future of this client; or, if nothing was
  // sent, before CallAsync returns.
  void CallAsync(const Request& request, Callback done) const;
  std::future<absl::StatusOr<Response>> CallAsync(const Request& request) const;

  Stream OpenStream() const;

  // Needs a replica at a loopback address or a Unix socket, started with --allow-shared-memory.
  absl::StatusOr<SharedMemory> CreateSharedMemory(size_t size) const;

  // These ask one of the replicas.
  absl::StatusOr<OperatorList> ListOperators() const;
  absl::StatusOr<ServerStatus> GetStatus() const;

 private:
  explicit Client(std::shared_ptr<internal::Transport> transport);

  std::shared_ptr<internal::Transport> transport_;
};

// Calls that cost less than CallAsync's, because they share one gRPC stream to one replica, and
// that end in the order in which they were made. Deadlines and retries are as for any call, and a
// stream that breaks is replaced. Thread-safe. Calls in flight outlive it.
class Stream {
 public:
  // As Client::CallAsync. One stream's callbacks never run at the same time.
  void CallAsync(const Request& request, Client::Callback done) const;
  std::future<absl::StatusOr<Response>> CallAsync(const Request& request) const;

 private:
  friend class Client;
  explicit Stream(std::shared_ptr<internal::OrderedCalls> calls) : calls_(std::move(calls)) {}

  std::shared_ptr<internal::OrderedCalls> calls_;
};

// Memory that the server maps too. An input or an output buffer that lies in it is not sent by the
// client that made it: the server reads or writes it where it is, so leave it alone until the call
// ends, and for good if it times out or was "not retried". Copies share the memory, which goes with
// the last of them, and of its calls and outputs.
class SharedMemory {
 public:
  // Aligned to a page, and zero at first.
  std::span<std::byte> bytes() const;

  template <typename T>
  std::span<T> As() const {
    return {reinterpret_cast<T*>(bytes().data()), bytes().size() / sizeof(T)};
  }

 private:
  friend class Client;
  explicit SharedMemory(std::shared_ptr<const internal::Region> region)
      : region_(std::move(region)) {}

  std::shared_ptr<const internal::Region> region_;
};

}  // namespace opserve
