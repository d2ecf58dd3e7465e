#include "client/messages.h"

#include <absl/strings/match.h>
#include <fmt/core.h>

#include <utility>

#include "proto/admin.pb.h"
#include "proto/inference.pb.h"
#include "proto/wire_codec.h"

namespace opserve::internal {
namespace {

absl::Status Parse(Reply reply, google::protobuf::MessageLite& message) {
  if (!reply.ok()) return reply.status();
  if (!reply->Valid() || !wire::Decode(*reply, message)) return Malformed("it cannot be parsed");
  return absl::OkStatus();
}

std::vector<AttributeInfo> ToAttributes(
    const google::protobuf::RepeatedPtrField<v1::Attribute>& attributes) {
  std::vector<AttributeInfo> infos;
  for (const v1::Attribute& attribute : attributes) {
    infos.push_back(
        {attribute.name(), attribute.accepts(), attribute.default_value(), attribute.required()});
  }
  return infos;
}

}  // namespace

absl::Status Malformed(std::string_view cause) {
  return absl::InternalError(fmt::format("the server's answer is malformed: {}", cause));
}

grpc::ByteBuffer EmptyRequest() {
  const grpc::Slice nothing;
  return {&nothing, 1};
}

grpc::ByteBuffer EncodeRegistration(const Region& region) {
  inference::SystemSharedMemoryRegisterRequest message;
  message.set_name(region.name());
  message.set_key(region.key());
  message.set_byte_size(region.bytes().size());
  return wire::Encode(message);
}

grpc::ByteBuffer EncodeUnregistration(const Region& region) {
  inference::SystemSharedMemoryUnregisterRequest message;
  message.set_name(region.name());
  return wire::Encode(message);
}

bool IsRegistered(const absl::Status& status) {
  return status.ok() || absl::IsAlreadyExists(status) ||
         absl::StrContains(status.message(), "is already registered");
}

bool IsUnregistered(const absl::Status& status, const Region& region) {
  return absl::StrContains(status.message(), region.name()) &&
         (absl::IsNotFound(status) || absl::StrContains(status.message(), "is not registered"));
}

bool IsRefusal(const absl::Status& status) {
  return absl::IsUnavailable(status) &&
         (absl::EndsWith(status.message(), "retry later") ||
          absl::EndsWith(status.message(), "the server is stopping"));
}

bool MayStillWrite(const absl::Status& status) {
  return absl::StrContains(status.message(), "may still write");
}

absl::StatusOr<OperatorList> DecodeOperatorList(Reply reply) {
  v1::ListOperatorsResponse message;
  if (absl::Status status = Parse(std::move(reply), message); !status.ok()) return status;
  OperatorList list = {.chain_attributes = ToAttributes(message.chain_attributes())};
  for (const v1::Operator& op : message.operators()) {
    list.operators.push_back({.name = op.name(),
                              .summary = op.summary(),
                              .attributes = ToAttributes(op.attributes()),
                              .inputs = {op.inputs().begin(), op.inputs().end()},
                              .outputs = {op.outputs().begin(), op.outputs().end()},
                              .types = {op.datatypes().begin(), op.datatypes().end()}});
  }
  for (const v1::Pipeline& pipeline : message.pipelines()) {
    list.pipelines.push_back({pipeline.name(), pipeline.chain()});
  }
  return list;
}

absl::StatusOr<ServerStatus> DecodeServerStatus(Reply reply) {
  v1::GetStatusResponse message;
  if (absl::Status status = Parse(std::move(reply), message); !status.ok()) return status;
  ServerStatus server = {.version = message.version(), .ready = message.ready()};
  for (const v1::Device& device : message.devices()) {
    server.devices.push_back({device.backend(), device.name(), device.hardware(), device.up()});
  }
  return server;
}

}  // namespace opserve::internal
