#include "client/connection.h"

#include <absl/time/clock.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>

#include <utility>

#include "client/annotate.h"

namespace opserve::internal {
namespace {

std::shared_ptr<grpc::Channel> MakeChannel(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // Otherwise all clients of one address in a process share one socket.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Otherwise http_proxy would take even the calls to loopback.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Otherwise a server that comes back can go unnoticed for two minutes.
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

// Waits for a call on `queue` to end. Null once the queue is shut down and empty.
void* NextTag(grpc::CompletionQueue& queue) {
  void* tag = nullptr;
  bool ok = false;  // Always true for the end of a unary call.
  return queue.Next(&tag, &ok) ? tag : nullptr;
}

}  // namespace

struct Connection::Exchange {
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
  grpc::ByteBuffer reply;
  grpc::Status status;
  Callback done;
};

Connection::Connection(std::string address)
    : address_(std::move(address)), channel_(MakeChannel(address_)), stub_(channel_) {}

Connection::Reply Connection::Call(const std::string& method, const grpc::ByteBuffer& request,
                                   absl::Duration timeout) {
  const std::shared_ptr<Connection> self = shared_from_this();  // The client may go meanwhile.
  grpc::CompletionQueue queue;
  Exchange exchange;
  if (absl::Status status = Start(method, request, timeout, exchange, queue); !status.ok()) {
    return status;
  }
  NextTag(queue);
  return Finish(exchange);
}

void Connection::CallAsync(const std::string& method, const grpc::ByteBuffer& request,
                           absl::Duration timeout, Callback done) {
  auto* exchange = new Exchange{.done = std::move(done)};  // RunCallbacks deletes it.
  if (absl::Status status = Start(method, request, timeout, *exchange, callback_queue_);
      !status.ok()) {
    std::unique_ptr<Exchange>(exchange)->done(std::move(status));
  }
}

void Connection::Close() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    for (Exchange* exchange : in_flight_) exchange->context.TryCancel();
  }
  callback_queue_.Shutdown();
  if (callback_thread_.get_id() == std::this_thread::get_id()) {
    callback_thread_.detach();
  } else if (callback_thread_.joinable()) {
    callback_thread_.join();
  }
}

absl::Status Connection::Start(const std::string& method, const grpc::ByteBuffer& request,
                               absl::Duration timeout, Exchange& exchange,
                               grpc::CompletionQueue& queue) {
  exchange.context.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  // A broken channel fails calls without doing any I/O, so gRPC would advance its attempts to
  // reconnect only every five seconds.
  if (channel_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_TRANSIENT_FAILURE) {
    channel_->WaitForConnected(absl::ToChronoTime(absl::Now() + absl::Milliseconds(1)));
  }
  // Held to the end, so that Close cannot shut the queue down under a call that is starting.
  const std::lock_guard lock(mutex_);
  if (closed_) return absl::CancelledError("the client is being destroyed");
  if (&queue == &callback_queue_ && !callback_thread_.joinable()) {
    callback_thread_ = std::thread(&Connection::RunCallbacks, shared_from_this());
  }
  in_flight_.insert(&exchange);
  exchange.reader = stub_.PrepareUnaryCall(&exchange.context, method, request, &queue);
  exchange.reader->StartCall();
  exchange.reader->Finish(&exchange.reply, &exchange.status, &exchange);
  return absl::OkStatus();
}

Connection::Reply Connection::Finish(Exchange& exchange) {
  {
    const std::lock_guard lock(mutex_);
    in_flight_.erase(&exchange);
  }
  if (exchange.status.ok()) return exchange.reply;
  // The two libraries number their codes alike.
  const absl::Status status(static_cast<absl::StatusCode>(exchange.status.error_code()),
                            exchange.status.error_message());
  const bool about_the_server = absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status);
  return about_the_server ? Annotate(address_, status) : status;
}

void Connection::RunCallbacks() {
  while (void* tag = NextTag(callback_queue_)) {
    const std::unique_ptr<Exchange> exchange(static_cast<Exchange*>(tag));
    exchange->done(Finish(*exchange));
  }
}

}  // namespace opserve::internal
