// The calls that need no device, and so are answered at once.
#pragma once

#include <absl/status/statusor.h>

#include <string_view>

#include "proto/admin.pb.h"
#include "proto/health.pb.h"
#include "proto/inference.pb.h"
#include "proto/reflection.pb.h"
#include "server/service.h"

namespace opserve {

inline constexpr std::string_view kInferenceService = "inference.GRPCInferenceService";
inline constexpr std::string_view kAdminService = "opserve.v1.Admin";
inline constexpr std::string_view kHealthService = "grpc.health.v1.Health";

absl::StatusOr<inference::ServerLiveResponse> ServerLive(
    const Service& service, const inference::ServerLiveRequest& request);

absl::StatusOr<inference::ServerReadyResponse> ServerReady(
    const Service& service, const inference::ServerReadyRequest& request);

// A model that does not exist is not ready; that is no error.
absl::StatusOr<inference::ModelReadyResponse> ModelReady(
    const Service& service, const inference::ModelReadyRequest& request);

absl::StatusOr<inference::ServerMetadataResponse> ServerMetadata(
    const Service& service, const inference::ServerMetadataRequest& request);

absl::StatusOr<inference::ModelMetadataResponse> ModelMetadata(
    const Service& service, const inference::ModelMetadataRequest& request);

absl::StatusOr<inference::ModelConfigResponse> ModelConfig(
    const Service& service, const inference::ModelConfigRequest& request);

// Models that share the metrics' `model` label share their statistics too.
absl::StatusOr<inference::ModelStatisticsResponse> ModelStatistics(
    const Service& service, const inference::ModelStatisticsRequest& request);

// The operators, then the pipelines.
absl::StatusOr<inference::RepositoryIndexResponse> RepositoryIndex(
    const Service& service, const inference::RepositoryIndexRequest& request);

absl::StatusOr<inference::SystemSharedMemoryStatusResponse> SharedMemoryStatus(
    const Service& service, const inference::SystemSharedMemoryStatusRequest& request);

absl::StatusOr<inference::SystemSharedMemoryRegisterResponse> SharedMemoryRegister(
    const Service& service, const inference::SystemSharedMemoryRegisterRequest& request);

absl::StatusOr<inference::SystemSharedMemoryUnregisterResponse> SharedMemoryUnregister(
    const Service& service, const inference::SystemSharedMemoryUnregisterRequest& request);

absl::StatusOr<inference::CudaSharedMemoryUnregisterResponse> CudaSharedMemoryUnregister(
    const Service& service, const inference::CudaSharedMemoryUnregisterRequest& request);

absl::StatusOr<grpc::health::v1::HealthCheckResponse> CheckHealth(
    const Service& service, const grpc::health::v1::HealthCheckRequest& request);

absl::StatusOr<reflection::Response> Reflect(const Service& service,
                                             const reflection::Request& request);

absl::StatusOr<v1::ListOperatorsResponse> ListOperators(const Service& service,
                                                        const v1::ListOperatorsRequest& request);

absl::StatusOr<v1::GetStatusResponse> GetStatus(const Service& service,
                                                const v1::GetStatusRequest& request);

}  // namespace opserve
