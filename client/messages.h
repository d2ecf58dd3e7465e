// The methods that the client calls, and the messages of all but inference.
#pragma once

#include <absl/status/statusor.h>
#include <grpcpp/support/byte_buffer.h>

#include <string_view>

#include "client/errand.h"
#include "client/region.h"
#include "opserve/server_info.h"

namespace opserve::internal {

inline constexpr const char* kModelInfer = "/inference.GRPCInferenceService/ModelInfer";
inline constexpr const char* kModelStreamInfer = "/inference.GRPCInferenceService/ModelStreamInfer";
inline constexpr const char* kRegisterRegion =
    "/inference.GRPCInferenceService/SystemSharedMemoryRegister";
inline constexpr const char* kUnregisterRegion =
    "/inference.GRPCInferenceService/SystemSharedMemoryUnregister";
inline constexpr const char* kListOperators = "/opserve.v1.Admin/ListOperators";
inline constexpr const char* kGetStatus = "/opserve.v1.Admin/GetStatus";

// The error for an answer that makes no sense.
absl::Status Malformed(std::string_view cause);

// What the calls that take no arguments send.
grpc::ByteBuffer EmptyRequest();

grpc::ByteBuffer EncodeRegistration(const Region& region);
grpc::ByteBuffer EncodeUnregistration(const Region& region);

// Whether a registration that ended so has left the server with the region.
bool IsRegistered(const absl::Status& status);

// Whether a request that ended so was refused because the server does not know `region`.
bool IsUnregistered(const absl::Status& status, const Region& region);

// Whether a request that ended so was turned away by a live server, which wrote nothing for it.
bool IsRefusal(const absl::Status& status);

// Whether the server says that a device which hangs has the request's output in shared memory.
bool MayStillWrite(const absl::Status& status);

// These pass on the error of a call that failed.
absl::StatusOr<OperatorList> DecodeOperatorList(Reply reply);
absl::StatusOr<ServerStatus> DecodeServerStatus(Reply reply);

}  // namespace opserve::internal
