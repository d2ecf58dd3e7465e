#include "tests/server/caller.h"

#include <google/protobuf/text_format.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>

#include <stdexcept>

namespace opserve {
namespace {

grpc::ChannelArguments Arguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return arguments;
}

}  // namespace

Caller::Caller(const std::string& address)
    : channel_(grpc::CreateCustomChannel(address.starts_with("unix:") ? address : "ipv4:" + address,
                                         grpc::InsecureChannelCredentials(), Arguments())) {}

Caller::Caller(int socket)
    : channel_(grpc::CreateCustomInsecureChannelFromFd("socket", socket, Arguments())) {}

absl::StatusOr<std::string> Caller::CallWithBytes(const std::string& method,
                                                  const std::string& request,
                                                  Timeout timeout) const {
  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + timeout);
  grpc::Slice slice(request);
  const auto call = grpc::GenericStub(channel_).PrepareUnaryCall(
      &context, method, grpc::ByteBuffer(&slice, 1), &queue);
  call->StartCall();
  grpc::ByteBuffer response;
  grpc::Status status;
  call->Finish(&response, &status, &status);
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);

  if (status.ok()) status = response.DumpToSingleSlice(&slice);
  if (status.ok()) return std::string(slice.begin(), slice.end());
  return absl::Status(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
}

void MergeText(const std::string& text, google::protobuf::Message& message) {
  if (!google::protobuf::TextFormat::MergeFromString(text, &message)) {
    throw std::invalid_argument(text);
  }
}

void AddInput(Request& request, const std::string& name, const std::vector<int64_t>& shape,
              const std::vector<float>& values) {
  Request::InferInputTensor& input = *request.add_inputs();
  input.set_name(name);
  input.set_datatype("FP32");
  input.mutable_shape()->Add(shape.begin(), shape.end());
  request.add_raw_input_contents(values.data(), values.size() * sizeof(float));
}

Request VectorRequest(const std::string& model, const std::vector<float>& x,
                      const std::string& more) {
  Request request = FromText(more);
  request.set_model_name(model);
  AddInput(request, "x", {std::ssize(x)}, x);
  return request;
}

testing::Matcher<const absl::Status&> Is(absl::StatusCode code, const std::string& words) {
  const auto message = [](const absl::Status& status) { return std::string(status.message()); };
  return testing::AllOf(testing::Property("code", &absl::Status::code, code),
                        testing::ResultOf("message", message, testing::HasSubstr(words)));
}

}  // namespace opserve
