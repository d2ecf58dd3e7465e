#include "opserve/client.h"

#include <absl/time/clock.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "client/infer_messages.h"
#include "client/messages.h"
#include "client/ordered_calls.h"
#include "client/transport.h"
#include "client/unary_call.h"

namespace opserve {
namespace {

using internal::UnaryCall;

constexpr int kMaxConnections = 1024;

absl::Status Check(const ClientOptions& options) {
  if (options.connections < 1 || options.connections > kMaxConnections) {
    return absl::InvalidArgumentError(
        fmt::format("connections is {}; expected 1 to {}", options.connections, kMaxConnections));
  }
  if (options.refresh_interval < absl::Milliseconds(1)) {
    return absl::InvalidArgumentError("refresh_interval must be a millisecond or more");
  }
  return absl::OkStatus();
}

template <typename Caller>
std::future<absl::StatusOr<Response>> CallForFuture(const Caller& caller, const Request& request) {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<Response>>>();
  std::future<absl::StatusOr<Response>> future = promise->get_future();
  caller.CallAsync(request, [promise](absl::StatusOr<Response> response) {
    promise->set_value(std::move(response));
  });
  return future;
}

internal::Reply Ask(const std::shared_ptr<internal::Transport>& transport, const char* method) {
  return UnaryCall::Run(transport, {.method = method,
                                    .message = internal::EmptyRequest(),
                                    .deadline = absl::Now() + transport->options().timeout});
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

absl::StatusOr<Client> Client::Create(std::string_view addresses, ClientOptions options) {
  if (absl::Status status = Check(options); !status.ok()) return status;
  absl::StatusOr<std::vector<internal::Address>> parsed = internal::Address::ParseList(addresses);
  if (!parsed.ok()) return parsed.status();
  absl::StatusOr<internal::Credentials> credentials = internal::Credentials::Load(options);
  if (!credentials.ok()) return credentials.status();
  for (const internal::Address& address : *parsed) {
    if (!options.token_file.empty() && !credentials->tls && !address.is_local()) {
      return absl::InvalidArgumentError(
          fmt::format("the token would travel in the clear to {}; turn TLS on", address.text()));
    }
  }
  return Client(std::make_shared<internal::Transport>(*std::move(parsed), *std::move(credentials),
                                                      std::move(options)));
}

Client::Client(std::shared_ptr<internal::Transport> transport) : transport_(std::move(transport)) {}

Client::~Client() {
  if (transport_) transport_->Close();
}

absl::StatusOr<Response> Client::Call(const Request& request) const {
  absl::StatusOr<internal::Inference> inference = internal::EncodeRequest(request, *transport_);
  if (!inference.ok()) return inference.status();
  return internal::DecodeResponse(UnaryCall::Run(transport_, std::move(inference->errand)),
                                  inference->buffers);
}

void Client::CallAsync(const Request& request, Callback done) const {
  absl::StatusOr<internal::Inference> inference = internal::EncodeRequest(request, *transport_);
  if (!inference.ok()) return done(inference.status());
  UnaryCall::Launch(
      transport_, transport_->LaneForCall(), std::move(inference->errand),
      [done = std::move(done), buffers = std::move(inference->buffers)](
          const internal::Reply& reply) { done(internal::DecodeResponse(reply, buffers)); });
}

std::future<absl::StatusOr<Response>> Client::CallAsync(const Request& request) const {
  return CallForFuture(*this, request);
}

Stream Client::OpenStream() const {
  return Stream(std::make_shared<internal::OrderedCalls>(transport_));
}

absl::StatusOr<SharedMemory> Client::CreateSharedMemory(size_t size) const {
  auto region = internal::Region::Create(transport_, size);
  if (!region.ok()) return region.status();
  return SharedMemory(*std::move(region));
}

absl::StatusOr<OperatorList> Client::ListOperators() const {
  return internal::DecodeOperatorList(Ask(transport_, internal::kListOperators));
}

absl::StatusOr<ServerStatus> Client::GetStatus() const {
  return internal::DecodeServerStatus(Ask(transport_, internal::kGetStatus));
}

void Stream::CallAsync(const Request& request, Client::Callback done) const {
  calls_->Add(request, std::move(done));
}

std::future<absl::StatusOr<Response>> Stream::CallAsync(const Request& request) const {
  return CallForFuture(*this, request);
}

std::span<std::byte> SharedMemory::bytes() const { return region_->bytes(); }

}  // namespace opserve
