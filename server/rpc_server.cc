#include "server/rpc_server.h"

#include <grpc/grpc.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <functional>
#include <future>
#include <list>
#include <optional>
#include <thread>
#include <utility>

#include "engine/resources.h"
#include "engine/status.h"
#include "server/infer.h"
#include "server/log.h"
#include "server/methods.h"
#include "server/reception.h"
#include "server/warden.h"

namespace opserve {
namespace {

using namespace std::chrono_literals;

// How long a stop waits for callers to hang up. An idle one may not notice for many seconds.
constexpr auto kHangUpPeriod = 1s;

constexpr int kFrameBytes = 4 << 20;
constexpr int kWriteBufferBytes = 256 << 10;
constexpr int kStreamsPerConnection = 1024;

size_t MaxMessageBytes(const Flags& flags) {
  return std::min(flags.max_request_bytes, kMaxMessageTensorBytes) + kEnvelopeBytes;
}

void SetTransportOptions(grpc::ServerBuilder& builder, const Flags& flags, size_t window_bytes) {
  // With SO_REUSEPORT, two servers would share a port unnoticed.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, static_cast<int>(window_bytes));
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kFrameBytes);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kStreamsPerConnection);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_WRITE_BUFFER_SIZE, kWriteBufferBytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  builder.SetMaxReceiveMessageSize(static_cast<int>(MaxMessageBytes(flags)));
  // gRPC inflates a message before it checks the size, so a small one could take all memory.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  if (flags.max_connection_age > Seconds::zero()) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               static_cast<int>(flags.max_connection_age / 1ms));
  }
}

absl::StatusOr<size_t> CheckCaller(Service* service, const Secrets& secrets, const Method& method,
                                   const grpc::ServerContext& context) {
  if (secrets.tokens && !method.open) {
    const auto& metadata = context.client_metadata();
    const auto found = metadata.find("authorization");
    const grpc::string_ref value = found == metadata.end() ? "" : found->second;
    RETURN_IF_ERROR(secrets.tokens->Check({value.data(), value.size()}));
  }
  Forecast& forecast = service->forecast;
  return method.frequent && forecast.overloaded() ? forecast.LeastNeed(context.peer()) : 0;
}

void NoteRefusal(Service* service, const grpc::ServerContext& context, const absl::Status& status) {
  if (absl::IsUnavailable(status) && service->forecast.overloaded())
    service->forecast.NoteOverload();
  service->metrics.unread().Record(absl::StatusOr<Answer>(status), Clock::now());
  LogFailedRequest("", "", context.peer(), status);
}

}  // namespace

struct RpcServer::Grpc {
  Grpc(Service& service, const Secrets& secrets)
      : plans(service),
        reception(MethodsOf(service, plans), service.engine.budget(),
                  {std::bind_front(CheckCaller, &service, std::cref(secrets)),
                   std::bind_front(NoteRefusal, &service)}) {}

  PlanCache plans;
  Reception reception;
  std::list<CallQueue> queues;
  std::unique_ptr<grpc::Server> server;
  std::optional<Warden> warden;
};

RpcServer::RpcServer(Service& service, const Secrets& secrets)
    : service_(service), grpc_(std::make_unique<Grpc>(service, secrets)) {}

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const Flags& flags, Service& service,
                                                            const Secrets& secrets) {
  std::unique_ptr<RpcServer> self(new RpcServer(service, secrets));
  Grpc& grpc = *self->grpc_;

  grpc_init();  // Never undone: gRPC's last shutdown can wait ten seconds for one of its threads.
  grpc::ServerBuilder builder;
  SetTransportOptions(builder, flags, grpc.reception.window_bytes());
  grpc.reception.RegisterWith(builder);
  const auto credentials = secrets.tls.Credentials();
  std::vector<int> ports(flags.listen.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    // gRPC replaces a socket's file without looking whether it is in use.
    if (flags.listen[i].IsLiveSocket()) return flags.listen[i].CannotListen("--listen");
    builder.AddListeningPort(flags.listen[i].ToString(), credentials, &ports[i]);
  }
  for (int core = 0; core < UsableCores(); ++core) {
    grpc.queues.emplace_back(builder.AddCompletionQueue());
  }

  grpc.server = builder.BuildAndStart();
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i] == 0) return flags.listen[i].CannotListen("--listen");
    self->addresses_.push_back(flags.listen[i].WithPort(ports[i]));
  }
  if (!grpc.server) return absl::InternalError("gRPC could not start");
  service.serving = true;
  for (CallQueue& queue : grpc.queues) {
    grpc.reception.Listen(queue);
    queue.Start();
  }
  const bool has_drivers = std::ranges::any_of(service.engine.devices(), [](const Device& device) {
    return device.backend != BackendKind::kCpu;
  });
  grpc.warden.emplace(grpc.reception, service.forecast, MaxMessageBytes(flags), has_drivers);
  return self;
}

size_t RpcServer::TakeBytesReceived() { return grpc_->reception.TakeBytesReceived(); }

void RpcServer::OnEachQueue(void (*task)()) {
  struct Errand final : CallQueue::Operation {
    void Proceed(bool /*ok*/) override {
      task();
      std::promise(std::move(done)).set_value();  // The errand may be gone before this returns.
    }
    void (*task)() = nullptr;
    std::promise<void> done;
  };
  for (CallQueue& queue : grpc_->queues) {
    Errand errand;
    errand.task = task;
    const std::future<void> done = errand.done.get_future();
    queue.Post(errand);
    done.wait();
  }
}

bool RpcServer::Drain(Seconds grace_period) {
  service_.serving = false;
  grpc_->reception.BeginToStop();
  const auto limit = Clock::now() + grace_period;
  while (!grpc_->reception.idle()) {
    if (Clock::now() >= limit) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

RpcServer::~RpcServer() {
  if (!grpc_->server) return;
  grpc_->server->Shutdown(std::chrono::system_clock::now() + kHangUpPeriod);
  // No operation may start on a queue that has been shut down, and a late reply would be one.
  grpc_->reception.AwaitLastCall();
  for (CallQueue& queue : grpc_->queues) queue.Stop();
}

}  // namespace opserve
