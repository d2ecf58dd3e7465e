#include "opserve/client.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "client/connection.h"
#include "client/messages.h"

namespace opserve {
namespace {

constexpr const char* kModelInfer = "/inference.GRPCInferenceService/ModelInfer";
constexpr const char* kListOperators = "/opserve.v1.Admin/ListOperators";
constexpr const char* kGetStatus = "/opserve.v1.Admin/GetStatus";

// gRPC would take a missing port for 443, and a URL for a host name.
bool IsAddress(std::string_view address) {
  const size_t colon = address.rfind(':');
  if (colon == std::string_view::npos || colon == 0 || colon + 1 == address.size()) return false;
  if (address.starts_with("unix:")) return true;
  int port = 0;
  return address.find('/') == std::string_view::npos &&
         absl::SimpleAtoi(std::string(address.substr(colon + 1)), &port) && port > 0 &&
         port <= UINT16_MAX;
}

}  // namespace

absl::StatusOr<TensorView> Response::Find(std::string_view name) const {
  std::vector<std::string_view> names;
  for (const Output& output : outputs) {
    if (output.name == name) return output.tensor;
    names.emplace_back(output.name);
  }
  return absl::NotFoundError(
      fmt::format("there is no output {}, only {}", name, fmt::join(names, ", ")));
}

absl::StatusOr<Client> Client::Create(std::string_view address, ClientOptions options) {
  if (!IsAddress(address)) {
    return absl::InvalidArgumentError(
        fmt::format("the address is \"{}\"; expected HOST:PORT or unix:PATH", address));
  }
  return Client(std::make_shared<internal::Connection>(std::string(address)), options);
}

Client::Client(std::shared_ptr<internal::Connection> connection, ClientOptions options)
    : connection_(std::move(connection)), options_(options) {}

Client::~Client() {
  if (connection_) connection_->Close();
}

absl::StatusOr<Response> Client::Call(const Request& request) const {
  const absl::StatusOr<grpc::ByteBuffer> message = internal::EncodeRequest(request);
  if (!message.ok()) return message.status();
  return internal::DecodeResponse(
      connection_->Call(kModelInfer, *message, request.timeout.value_or(options_.timeout)));
}

void Client::CallAsync(const Request& request, Callback done) const {
  const absl::StatusOr<grpc::ByteBuffer> message = internal::EncodeRequest(request);
  if (!message.ok()) return done(message.status());
  connection_->CallAsync(kModelInfer, *message, request.timeout.value_or(options_.timeout),
                         [done = std::move(done)](internal::Connection::Reply reply) {
                           done(internal::DecodeResponse(std::move(reply)));
                         });
}

std::future<absl::StatusOr<Response>> Client::CallAsync(const Request& request) const {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<Response>>>();
  std::future<absl::StatusOr<Response>> future = promise->get_future();
  CallAsync(request, [promise](absl::StatusOr<Response> response) {
    promise->set_value(std::move(response));
  });
  return future;
}

absl::StatusOr<OperatorList> Client::ListOperators() const {
  return internal::DecodeOperatorList(
      connection_->Call(kListOperators, internal::EmptyRequest(), options_.timeout));
}

absl::StatusOr<ServerStatus> Client::GetStatus() const {
  return internal::DecodeServerStatus(
      connection_->Call(kGetStatus, internal::EmptyRequest(), options_.timeout));
}

}  // namespace opserve
