#include "server/queries.h"

#include <google/protobuf/descriptor.pb.h>

#include <chrono>
#include <cmath>
#include <map>
#include <string>

#include "engine/catalogue.h"
#include "engine/status.h"
#include "server/model_names.h"

namespace opserve {
namespace {

constexpr const char* kServerName = "opserve";

void Describe(const TensorInfo& info, inference::ModelMetadataResponse::TensorMetadata& tensor) {
  tensor.set_name(info.name);
  tensor.set_datatype(std::string(NameOf(info.type)));
  tensor.mutable_shape()->Add(info.shape.begin(), info.shape.end());
}

void Describe(const AttributeSpec& spec, v1::Attribute& attribute) {
  attribute.set_name(std::string(spec.name));
  attribute.set_accepts(spec.Accepts());
  attribute.set_default_value(std::string(spec.default_value));
  attribute.set_required(spec.required);
}

void Describe(const OperatorSpec& spec, v1::Operator& op) {
  op.set_name(std::string(spec.name));
  op.set_summary(std::string(spec.summary));
  for (const AttributeSpec& attribute : spec.attributes) Describe(attribute, *op.add_attributes());
  for (const std::string_view input : spec.inputs) op.add_inputs(std::string(input));
  for (const std::string_view output : spec.outputs) op.add_outputs(std::string(output));
  for (const DataType type : kValueTypes) {
    // Only `x` can be quantized.
    if (IsFloat(type) || spec.inputs.front() == "x") op.add_datatypes(std::string(NameOf(type)));
  }
  if (spec.kind == OperatorKind::kNms) op.add_datatypes("FP64");
}

void Describe(const std::string& name, const RequestTally& tally,
              inference::ModelStatistics& model) {
  using std::chrono::floor;
  const uint64_t successes = tally.queued.count();
  const uint64_t failures = tally.duration.count() - successes;
  model.set_name(name);
  model.set_version(std::string(kModelVersion));
  if (successes + failures > 0) {
    const auto last = std::chrono::system_clock::now() - (Clock::now() - tally.last_answer);
    model.set_last_inference(floor<std::chrono::milliseconds>(last.time_since_epoch()).count());
  }
  model.set_inference_count(successes);
  model.set_execution_count(std::llround(tally.batches));

  const auto set = [](inference::StatisticDuration* total, uint64_t count, Seconds time) {
    total->set_count(count);
    total->set_ns(count == 0 ? 0 : floor<std::chrono::nanoseconds>(time).count());
  };
  inference::InferStatistics& times = *model.mutable_inference_stats();
  set(times.mutable_success(), successes, tally.success);
  set(times.mutable_fail(), failures, Seconds(tally.duration.sum) - tally.success);
  set(times.mutable_queue(), successes, Seconds(tally.queued.sum));
  set(times.mutable_compute_input(), successes, tally.upload);
  set(times.mutable_compute_infer(), successes, tally.compute);
  set(times.mutable_compute_output(), successes, tally.download);
}

}  // namespace

absl::StatusOr<inference::ServerLiveResponse> ServerLive(const Service&,
                                                         const inference::ServerLiveRequest&) {
  inference::ServerLiveResponse response;
  response.set_live(true);
  return response;
}

absl::StatusOr<inference::ServerReadyResponse> ServerReady(const Service& service,
                                                           const inference::ServerReadyRequest&) {
  inference::ServerReadyResponse response;
  response.set_ready(service.ready());
  return response;
}

absl::StatusOr<inference::ModelReadyResponse> ModelReady(
    const Service& service, const inference::ModelReadyRequest& request) {
  inference::ModelReadyResponse response;
  response.set_ready(service.ready() && FindModel(service, request.name(), request.version()).ok());
  return response;
}

absl::StatusOr<inference::ServerMetadataResponse> ServerMetadata(
    const Service& service, const inference::ServerMetadataRequest&) {
  inference::ServerMetadataResponse response;
  response.set_name(kServerName);
  response.set_version(OPSERVE_VERSION);
  for (const char* name : {"parameters", "model_configuration", "statistics", "schedule_policy"}) {
    response.add_extensions(name);
  }
  if (service.shared_memory.allowed()) response.add_extensions("system_shared_memory");
  return response;
}

absl::StatusOr<inference::ModelMetadataResponse> ModelMetadata(
    const Service& service, const inference::ModelMetadataRequest& request) {
  ASSIGN_OR_RETURN(const NamedModel named, FindModel(service, request.name(), request.version()));
  inference::ModelMetadataResponse response;
  response.set_name(request.name());
  response.add_versions(std::string(kModelVersion));
  response.set_platform(kServerName);
  for (const TensorInfo& info : named.model.DeclaredInputs())
    Describe(info, *response.add_inputs());
  for (const TensorInfo& info : named.model.DeclaredOutputs())
    Describe(info, *response.add_outputs());
  return response;
}

absl::StatusOr<inference::ModelConfigResponse> ModelConfig(
    const Service& service, const inference::ModelConfigRequest& request) {
  ASSIGN_OR_RETURN(const NamedModel named, FindModel(service, request.name(), request.version()));
  inference::ModelConfigResponse response;
  inference::ModelConfig& config = *response.mutable_config();
  config.set_name(request.name());
  config.set_platform(kServerName);
  for (const TensorInfo& info : named.model.DeclaredInputs()) {
    inference::ModelInput& input = *config.add_input();
    input.set_name(info.name);
    input.set_optional(IsOptionalInput(info.name));
  }
  return response;
}

absl::StatusOr<inference::ModelStatisticsResponse> ModelStatistics(
    const Service& service, const inference::ModelStatisticsRequest& request) {
  inference::ModelStatisticsResponse response;
  std::map<std::string, RequestTally> totals = service.metrics.Totals();
  if (request.name().empty()) {
    RETURN_IF_ERROR(CheckVersion(request.version()));
    for (const auto& [label, tally] : totals) {
      if (tally.duration.count() > 0) Describe(label, tally, *response.add_model_stats());
    }
    return response;
  }
  ASSIGN_OR_RETURN(const NamedModel named, FindModel(service, request.name(), request.version()));
  Describe(request.name(), totals[named.label], *response.add_model_stats());
  return response;
}

absl::StatusOr<inference::RepositoryIndexResponse> RepositoryIndex(
    const Service& service, const inference::RepositoryIndexRequest& request) {
  inference::RepositoryIndexResponse response;
  const bool ready = service.ready();
  if (request.ready() && !ready) return response;
  const auto add = [&](std::string_view name) {
    inference::RepositoryIndexResponse::ModelIndex& entry = *response.add_models();
    entry.set_name(std::string(name));
    entry.set_version(std::string(kModelVersion));
    entry.set_state(ready ? "READY" : "UNAVAILABLE");
    if (!ready) entry.set_reason("the server is stopping, or its devices are down");
  };
  for (const OperatorSpec& spec : Catalogue()) add(spec.name);
  for (const Pipeline& pipeline : service.pipelines) add(pipeline.name);
  return response;
}

absl::StatusOr<inference::SystemSharedMemoryStatusResponse> SharedMemoryStatus(
    const Service& service, const inference::SystemSharedMemoryStatusRequest& request) {
  if (!request.name().empty()) RETURN_IF_ERROR(service.shared_memory.Find(request.name()).status());
  inference::SystemSharedMemoryStatusResponse response;
  for (const SharedRegion::Spec& spec : service.shared_memory.List()) {
    if (!request.name().empty() && spec.name != request.name()) continue;
    auto& region = (*response.mutable_regions())[spec.name];
    region.set_name(spec.name);
    region.set_key(spec.key);
    region.set_offset(spec.offset);
    region.set_byte_size(spec.size);
  }
  return response;
}

absl::StatusOr<inference::SystemSharedMemoryRegisterResponse> SharedMemoryRegister(
    const Service& service, const inference::SystemSharedMemoryRegisterRequest& request) {
  RETURN_IF_ERROR(service.shared_memory.Register(
      {request.name(), request.key(), request.offset(), request.byte_size()}));
  return inference::SystemSharedMemoryRegisterResponse();
}

absl::StatusOr<inference::SystemSharedMemoryUnregisterResponse> SharedMemoryUnregister(
    const Service& service, const inference::SystemSharedMemoryUnregisterRequest& request) {
  service.shared_memory.Unregister(request.name());
  return inference::SystemSharedMemoryUnregisterResponse();
}

absl::StatusOr<inference::CudaSharedMemoryUnregisterResponse> CudaSharedMemoryUnregister(
    const Service&, const inference::CudaSharedMemoryUnregisterRequest&) {
  return inference::CudaSharedMemoryUnregisterResponse();
}

absl::StatusOr<grpc::health::v1::HealthCheckResponse> CheckHealth(
    const Service& service, const grpc::health::v1::HealthCheckRequest& request) {
  using Response = grpc::health::v1::HealthCheckResponse;
  const std::string& name = request.service();
  if (!name.empty() && name != kInferenceService && name != kAdminService) {
    return Error(absl::StatusCode::kNotFound, "there is no service {}", Quote(name));
  }
  Response response;
  response.set_status(service.ready() ? Response::SERVING : Response::NOT_SERVING);
  return response;
}

// None of the schemas imports another.
absl::StatusOr<reflection::Response> Reflect(const Service&, const reflection::Request& request) {
  reflection::Response response;
  *response.mutable_original_request() = request;
  if (request.has_list_services()) {
    for (const std::string_view name : {kHealthService, kInferenceService, kAdminService}) {
      response.mutable_services()->add_service()->set_name(std::string(name));
    }
    return response;
  }
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  const google::protobuf::FileDescriptor* file =
      request.has_file_by_filename()
          ? pool.FindFileByName(request.file_by_filename())
          : pool.FindFileContainingSymbol(request.file_containing_symbol());
  if (file == nullptr) {
    response.mutable_error()->set_error_code(static_cast<int>(absl::StatusCode::kNotFound));
    response.mutable_error()->set_error_message("there is no such file or symbol");
    return response;
  }
  google::protobuf::FileDescriptorProto schema;
  file->CopyTo(&schema);
  response.mutable_files()->add_file_descriptor_proto(schema.SerializeAsString());
  return response;
}

absl::StatusOr<v1::ListOperatorsResponse> ListOperators(const Service& service,
                                                        const v1::ListOperatorsRequest&) {
  v1::ListOperatorsResponse response;
  for (const OperatorSpec& spec : Catalogue()) Describe(spec, *response.add_operators());
  for (const AttributeSpec& spec : ChainAttributes()) {
    Describe(spec, *response.add_chain_attributes());
  }
  for (const Pipeline& pipeline : service.pipelines) {
    v1::Pipeline& entry = *response.add_pipelines();
    entry.set_name(pipeline.name);
    entry.set_chain(pipeline.chain);
  }
  return response;
}

absl::StatusOr<v1::GetStatusResponse> GetStatus(const Service& service,
                                                const v1::GetStatusRequest&) {
  v1::GetStatusResponse response;
  response.set_version(OPSERVE_VERSION);
  response.set_ready(service.ready());
  for (const Device& device : service.engine.devices()) {
    v1::Device& entry = *response.add_devices();
    entry.set_backend(std::string(NameOf(device.backend)));
    entry.set_name(device.name);
    entry.set_hardware(device.hardware);
    entry.set_up(device.problem.empty());
  }
  return response;
}

}  // namespace opserve
