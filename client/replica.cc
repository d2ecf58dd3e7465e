#include "client/replica.h"

#include <absl/strings/match.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>

#include <chrono>
#include <utility>

#include "client/annotate.h"

namespace opserve::internal {
namespace {

grpc::ChannelArguments ArgumentsFor(const Address& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // The name that the server's certificate must have.
  if (!address.host().empty()) arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, address.text());
  // Otherwise all channels to one address in a process share one socket.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Otherwise http_proxy would take even the calls to loopback.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // The library retries by itself.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Otherwise a server that comes back can go unnoticed for two minutes.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // Despite its name, how long an attempt to connect may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000);
  // Pings as rare as any server allows. They also make gRPC drop a connection whose bytes go
  // unacknowledged for 20 seconds, as when a host vanishes.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 6 * 60 * 1000);
  // These let a large tensor arrive with few waits for window updates.
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 16 << 20);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20);
  return arguments;
}

void Authorize(const Credentials& credentials, grpc::ClientContext& context) {
  if (!credentials.authorization.empty()) {
    context.AddMetadata("authorization", credentials.authorization);
  }
}

// For a connection that was made, and then failed to start.
const char* TlsHint(const grpc::Status& status, const Credentials& credentials) {
  const std::string message = status.error_message();
  if (!absl::StartsWith(message, "failed to connect")) return "";
  if (credentials.tls && absl::StrContains(message, "handshake")) {
    return "; check that the server uses TLS, with a trusted certificate that names this host";
  }
  const bool hung_up = !credentials.tls && absl::StrContains(message, "Socket closed");
  return hung_up ? "; the server may expect TLS" : "";
}

}  // namespace

Replica::Replica(Address where, const std::optional<Credentials::Tls>& tls,
                 const ClientOptions& options)
    : address(std::move(where)), standing(options.shun_for) {
  const std::shared_ptr<grpc::ChannelCredentials> security =
      tls ? grpc::SslCredentials({.pem_root_certs = tls->roots,
                                  .pem_private_key = tls->key,
                                  .pem_cert_chain = tls->certificates})
          : grpc::InsecureChannelCredentials();
  while (std::ssize(channels) < options.connections) {
    channels.push_back(
        grpc::CreateCustomChannel(address.target(), security, ArgumentsFor(address)));
  }
}

// gRPC 1.51 never closes a connection that completes just after its channel has gone.
Replica::~Replica() {
  const auto limit = std::chrono::system_clock::now() + std::chrono::milliseconds(100);
  for (const std::shared_ptr<grpc::Channel>& channel : channels) {
    if (channel->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_CONNECTING) {
      channel->WaitForStateChange(GRPC_CHANNEL_CONNECTING, limit);
    }
  }
}

void Route::Start(const char* method, const grpc::ByteBuffer& message, absl::Time deadline,
                  Exchange& exchange, grpc::CompletionQueue& queue, void* tag) const {
  Authorize(*credentials, exchange.context);
  exchange.context.set_deadline(absl::ToChronoTime(deadline));
  exchange.reader = grpc::GenericStub(replica->channels[connection])
                        .PrepareUnaryCall(&exchange.context, method, message, &queue);
  exchange.reader->StartCall();
  exchange.reader->Finish(&exchange.reply, &exchange.status, tag);
}

std::unique_ptr<grpc::GenericClientAsyncReaderWriter> Route::PrepareStream(
    const char* method, grpc::ClientContext& context, grpc::CompletionQueue& queue) const {
  Authorize(*credentials, context);
  return grpc::GenericStub(replica->channels[connection]).PrepareCall(&context, method, &queue);
}

absl::Status Route::Explain(const grpc::Status& status) const {
  if (status.ok()) return absl::OkStatus();
  // The two libraries number their codes alike.
  auto code = static_cast<absl::StatusCode>(status.error_code());
  // A server that is stopping cancels the calls that it has not yet seen.
  if (code == absl::StatusCode::kCancelled ||
      (code == absl::StatusCode::kUnknown && status.error_message() == "Stream removed")) {
    code = absl::StatusCode::kUnavailable;
  }
  if (code == absl::StatusCode::kUnimplemented && status.error_message().empty()) {
    return absl::UnimplementedError(replica->address.text() + " does not offer this call");
  }
  const absl::Status error(code, status.error_message() + TlsHint(status, *credentials));
  const bool about_the_server = absl::IsUnavailable(error) || absl::IsDeadlineExceeded(error);
  return about_the_server ? Annotate(replica->address.text(), error) : error;
}

}  // namespace opserve::internal
