// The opserve client.
//
//   absl::StatusOr<Client> client = Client::Create("127.0.0.1:8001");
//   absl::StatusOr<Response> response =
//       client->Call({.model = "softmax", .inputs = {{"x", TensorView::Of(logits, {1, 1000})}}});
//   absl::StatusOr<std::span<const float>> y = response->Values<float>("y");
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "opserve/server_info.h"
#include "opserve/tensor_view.h"

namespace opserve {

namespace internal {
class Connection;
}  // namespace internal

struct Request {
  using Parameter = std::variant<bool, int64_t, double, std::string>;

  std::string model;  // A chain, such as "softmax | top_k(k=5)", or a pipeline's name.
  std::map<std::string, TensorView> inputs{};
  std::map<std::string, Parameter> parameters{};  // Attributes that `model` does not spell out.
  std::string backend{};                          // Such as "opencl"; empty lets the server choose.
  std::optional<absl::Duration> timeout{};        // Replaces ClientOptions::timeout.
};

struct Response {
  struct Output {
    std::string name;
    TensorView tensor;  // Owns its bytes, so a copy of it may outlive the response.
  };

  // The output called `name`, or NOT_FOUND.
  absl::StatusOr<TensorView> Find(std::string_view name) const;

  // That output's elements, which live as long as the response.
  template <typename T>
  absl::StatusOr<std::span<const T>> Values(std::string_view name) const& {
    const absl::StatusOr<TensorView> tensor = Find(name);
    if (!tensor.ok()) return tensor.status();
    return tensor->Values<T>();
  }
  template <typename T>
  void Values(std::string_view name) const&& = delete;

  std::vector<Output> outputs;  // In the operator's order.
  std::string backend;          // The back end that ran the request.
  int64_t batch_size = 0;       // How many requests shared its launch.
};

struct ClientOptions {
  // A call that has no answer after this long ends with DEADLINE_EXCEEDED.
  absl::Duration timeout = absl::Minutes(1);
};

// One connection to one server, opened by the first call and reopened when it breaks. Any number
// of threads may share it. Errors keep the server's code and message; an answer that makes no sense
// is INTERNAL.
class Client {
 public:
  using Callback = std::function<void(absl::StatusOr<Response>)>;

  static constexpr std::string_view kDefaultAddress = "127.0.0.1:8001";

  // `address` is HOST:PORT or unix:PATH. A server that is not there makes calls UNAVAILABLE.
  static absl::StatusOr<Client> Create(std::string_view address, ClientOptions options = {});

  Client(Client&&) noexcept = default;
  Client& operator=(Client&&) = delete;

  // Ends the calls in flight with CANCELLED, and waits for their callbacks. A callback may destroy
  // the client too; the remaining callbacks then run after it.
  ~Client();

  absl::StatusOr<Response> Call(const Request& request) const;

  // These return at once, and are then done with `request` and with inputs that have no owner.
  // `done` runs exactly once: on the client's thread, where it holds up other callbacks and must
  // not throw or wait for a future of this client; or, if nothing was sent, before CallAsync
  // returns.
  void CallAsync(const Request& request, Callback done) const;
  std::future<absl::StatusOr<Response>> CallAsync(const Request& request) const;

  absl::StatusOr<OperatorList> ListOperators() const;
  absl::StatusOr<ServerStatus> GetStatus() const;

 private:
  Client(std::shared_ptr<internal::Connection> connection, ClientOptions options);

  std::shared_ptr<internal::Connection> connection_;
  ClientOptions options_;
};

}  // namespace opserve
