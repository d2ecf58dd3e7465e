#include "server/methods.h"

#include <functional>
#include <string>
#include <utility>

#include "engine/status.h"
#include "proto/wire_codec.h"
#include "server/infer.h"
#include "server/queries.h"

namespace opserve {
namespace {

// Parsing multiplies a message's size, and only inference needs large ones.
constexpr size_t kMaxQueryBytes = size_t{64} << 10;

// The handler for a function of queries.h.
template <typename Request, typename Response>
auto Query(const Service& service,
           absl::StatusOr<Response> (*answer)(const Service&, const Request&)) {
  return [&service, answer](Exchange& exchange) {
    Request request;
    grpc::ByteBuffer message = exchange.TakeMessage();
    if (message.Length() > kMaxQueryBytes || !wire::Decode(message, request)) {
      return exchange.Reply(Invalid("the message is not a valid {} of at most {} bytes",
                                    Request::descriptor()->name(), kMaxQueryBytes));
    }
    const absl::StatusOr<Response> response = answer(service, request);
    if (!response.ok()) return exchange.Reply(response.status());
    exchange.Reply(wire::Encode(*response));
  };
}

auto SharedMemoryQuery(const Service& service, auto answer) {
  return [&service, handle = Query(service, answer)](Exchange& exchange) {
    const absl::Status access = service.shared_memory.CheckAccess(exchange.peer());
    access.ok() ? handle(exchange) : exchange.Reply(access);
  };
}

}  // namespace

std::vector<Method> MethodsOf(Service& service, PlanCache& plans) {
  const std::string inference = fmt::format("/{}/", kInferenceService);
  const std::string admin = fmt::format("/{}/", kAdminService);
  const auto reflection = [](const char* version) {
    return fmt::format("/grpc.reflection.{}.ServerReflection/ServerReflectionInfo", version);
  };
  const auto infer = std::bind_front(Infer, std::ref(service), std::ref(plans));
  return {
      {.path = inference + "ModelInfer", .handle = std::bind_front(infer, false), .frequent = true},
      {.path = inference + "ModelStreamInfer",
       .handle = std::bind_front(infer, true),
       .streaming = true},
      {.path = inference + "ServerLive", .handle = Query(service, ServerLive), .open = true},
      {.path = inference + "ServerReady", .handle = Query(service, ServerReady), .open = true},
      {inference + "ModelReady", Query(service, ModelReady)},
      {inference + "ServerMetadata", Query(service, ServerMetadata)},
      {inference + "ModelMetadata", Query(service, ModelMetadata)},
      {inference + "ModelConfig", Query(service, ModelConfig)},
      {inference + "ModelStatistics", Query(service, ModelStatistics)},
      {inference + "RepositoryIndex", Query(service, RepositoryIndex)},
      {inference + "SystemSharedMemoryStatus", SharedMemoryQuery(service, SharedMemoryStatus)},
      {inference + "SystemSharedMemoryRegister", SharedMemoryQuery(service, SharedMemoryRegister)},
      {inference + "SystemSharedMemoryUnregister",
       SharedMemoryQuery(service, SharedMemoryUnregister)},
      {inference + "CudaSharedMemoryUnregister", Query(service, CudaSharedMemoryUnregister)},
      {admin + "ListOperators", Query(service, ListOperators)},
      {admin + "GetStatus", Query(service, GetStatus)},
      {.path = fmt::format("/{}/Check", kHealthService),
       .handle = Query(service, CheckHealth),
       .open = true},
      {.path = reflection("v1"), .handle = Query(service, Reflect), .streaming = true},
      {.path = reflection("v1alpha"), .handle = Query(service, Reflect), .streaming = true},
  };
}

}  // namespace opserve
