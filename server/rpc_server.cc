#include "server/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <functional>
#include <list>
#include <thread>
#include <utility>

#include "engine/resources.h"
#include "engine/status.h"
#include "proto/admin.grpc.pb.h"
#include "proto/inference.grpc.pb.h"
#include "proto/wire_codec.h"
#include "server/call_queue.h"
#include "server/infer.h"
#include "server/queries.h"

namespace opserve {
namespace {

using namespace std::chrono_literals;

// How long a stop waits for accepted calls: less than the 30 s that Kubernetes allows.
constexpr auto kGracePeriod = 25s;
// How long it then waits for callers to hang up. An idle one may not notice for many seconds.
constexpr auto kHangUpPeriod = 1s;

// Lets a large tensor arrive with few waits for window updates.
constexpr int kStreamWindowBytes = 16 << 20;
constexpr int kFrameBytes = 4 << 20;

// A generated service whose methods all take and give bytes.
template <typename Base, template <typename> class... WithRawMethod>
struct Raw : Base {};
template <typename Base, template <typename> class First, template <typename> class... Rest>
struct Raw<Base, First, Rest...> : Raw<First<Base>, Rest...> {};

using Inference = inference::GRPCInferenceService;
using InferenceService =
    Raw<Inference::Service, Inference::WithRawMethod_ServerLive,
        Inference::WithRawMethod_ServerReady, Inference::WithRawMethod_ModelReady,
        Inference::WithRawMethod_ServerMetadata, Inference::WithRawMethod_ModelMetadata,
        Inference::WithRawMethod_ModelInfer, Inference::WithRawMethod_ModelStreamInfer,
        Inference::WithRawMethod_ModelConfig, Inference::WithRawMethod_ModelStatistics,
        Inference::WithRawMethod_RepositoryIndex>;
using AdminService = Raw<v1::Admin::Service, v1::Admin::WithRawMethod_ListOperators,
                         v1::Admin::WithRawMethod_GetStatus>;

// The handler for a function of queries.h.
template <typename Request, typename Response>
auto Query(const Service& service,
           absl::StatusOr<Response> (*answer)(const Service&, const Request&)) {
  return [&service, answer](grpc::ByteBuffer& message, Clock::time_point, const Reply& reply) {
    Request request;
    if (!wire::Decode(message, request)) {
      return reply(Invalid("the message is not a valid {}", Request::descriptor()->name()));
    }
    const absl::StatusOr<Response> response = answer(service, request);
    if (!response.ok()) return reply(response.status());
    reply(wire::Encode(*response, /*field_number=*/0, /*payloads=*/{}));
  };
}

Methods MethodsOf(InferenceService* inference, AdminService* admin, Service& service) {
  using std::bind_front;
  Methods methods;
  methods.unary = {
      {bind_front(&InferenceService::RequestModelInfer, inference),
       bind_front(Infer, std::ref(service), ModelCache(service))},
      {bind_front(&InferenceService::RequestServerLive, inference), Query(service, ServerLive)},
      {bind_front(&InferenceService::RequestServerReady, inference), Query(service, ServerReady)},
      {bind_front(&InferenceService::RequestModelReady, inference), Query(service, ModelReady)},
      {bind_front(&InferenceService::RequestServerMetadata, inference),
       Query(service, ServerMetadata)},
      {bind_front(&InferenceService::RequestModelMetadata, inference),
       Query(service, ModelMetadata)},
      {bind_front(&InferenceService::RequestModelConfig, inference), Query(service, ModelConfig)},
      {bind_front(&InferenceService::RequestModelStatistics, inference),
       Query(service, ModelStatistics)},
      {bind_front(&InferenceService::RequestRepositoryIndex, inference),
       Query(service, RepositoryIndex)},
      {bind_front(&AdminService::RequestListOperators, admin), Query(service, ListOperators)},
      {bind_front(&AdminService::RequestGetStatus, admin), Query(service, GetStatus)},
  };
  methods.streaming = {{bind_front(&InferenceService::RequestModelStreamInfer, inference),
                        bind_front(StreamInfer, std::ref(service), ModelCache(service))}};
  return methods;
}

void SetTransportOptions(grpc::ServerBuilder& builder, size_t max_request_bytes) {
  // With SO_REUSEPORT, two servers would share a port unnoticed.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kStreamWindowBytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kFrameBytes);
  builder.SetMaxReceiveMessageSize(
      static_cast<int>(std::min(max_request_bytes, kMaxMessageTensorBytes) + kEnvelopeBytes));
}

}  // namespace

struct RpcServer::Grpc {
  InferenceService inference;
  AdminService admin;
  std::list<CallQueue> queues;
  std::unique_ptr<grpc::Server> server;
};

RpcServer::RpcServer(Service& service) : service_(service), grpc_(std::make_unique<Grpc>()) {}

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(std::span<const Address> addresses,
                                                            size_t max_request_bytes,
                                                            Service& service) {
  std::unique_ptr<RpcServer> self(new RpcServer(service));
  Grpc& grpc = *self->grpc_;

  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  SetTransportOptions(builder, max_request_bytes);
  builder.RegisterService(&grpc.inference).RegisterService(&grpc.admin);
  std::vector<int> ports(addresses.size());
  for (size_t i = 0; i < addresses.size(); ++i) {
    // gRPC replaces a socket's file without looking whether it is in use.
    if (addresses[i].IsLiveSocket()) return addresses[i].CannotListen("--listen");
    builder.AddListeningPort(addresses[i].ToString(), grpc::InsecureServerCredentials(), &ports[i]);
  }
  std::vector<std::unique_ptr<grpc::ServerCompletionQueue>> queues(UsableCores());
  for (auto& queue : queues) queue = builder.AddCompletionQueue();

  grpc.server = builder.BuildAndStart();
  for (size_t i = 0; i < addresses.size(); ++i) {
    if (ports[i] == 0) return addresses[i].CannotListen("--listen");
    self->addresses_.push_back(addresses[i].WithPort(ports[i]));
  }
  if (!grpc.server) return absl::InternalError("gRPC could not start");
  for (const char* name : {Inference::service_full_name(), v1::Admin::service_full_name()}) {
    grpc.server->GetHealthCheckService()->SetServingStatus(name, true);
  }
  service.ready = true;
  for (auto& queue : queues) {
    grpc.queues.emplace_back(std::move(queue), MethodsOf(&grpc.inference, &grpc.admin, service));
  }
  return self;
}

RpcServer::~RpcServer() {
  if (!grpc_->server) return;
  service_.ready = false;
  grpc_->server->GetHealthCheckService()->Shutdown();
  for (CallQueue& queue : grpc_->queues) queue.BeginToStop();
  const Clock::time_point limit = Clock::now() + kGracePeriod;
  for (const CallQueue& queue : grpc_->queues) {
    while (!queue.idle() && Clock::now() < limit) std::this_thread::sleep_for(1ms);
  }
  grpc_->server->Shutdown(std::chrono::system_clock::now() + kHangUpPeriod);
  for (CallQueue& queue : grpc_->queues) queue.Stop();
}

}  // namespace opserve
