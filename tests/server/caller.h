// A bare gRPC client, which sends whatever a test gives it. It shares no code with the product.
#pragma once

#include <absl/status/statusor.h>
#include <gmock/gmock.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "proto/inference.pb.h"

namespace grpc {
class Channel;
}

namespace opserve {

using Request = inference::ModelInferRequest;
using Response = inference::ModelInferResponse;

inline const std::string kInference = "/inference.GRPCInferenceService/";

// One connection. Thread-safe.
class Caller {
 public:
  using Timeout = std::chrono::milliseconds;
  static constexpr Timeout kPatience = std::chrono::minutes(2);

  explicit Caller(const std::string& address);

  // Takes over a connected, non-blocking socket.
  explicit Caller(int socket);

  absl::StatusOr<std::string> CallWithBytes(const std::string& method, const std::string& request,
                                            Timeout timeout = kPatience) const;

  template <typename Result>
  absl::StatusOr<Result> Call(const std::string& method,
                              const google::protobuf::MessageLite& request,
                              Timeout timeout = kPatience) const {
    const auto bytes = CallWithBytes(method, request.SerializeAsString(), timeout);
    if (!bytes.ok()) return bytes.status();
    Result result;
    if (!result.ParseFromString(*bytes)) return absl::DataLossError("malformed response");
    return result;
  }

  absl::StatusOr<Response> Infer(const Request& request, Timeout timeout = kPatience) const {
    return Call<Response>(kInference + "ModelInfer", request, timeout);
  }

 private:
  std::shared_ptr<grpc::Channel> channel_;
};

// Fills `message` from protobuf's text format. Throws on a mistake.
void MergeText(const std::string& text, google::protobuf::Message& message);

template <typename Message = Request>
Message FromText(const std::string& text) {
  Message message;
  MergeText(text, message);
  return message;
}

// Adds a raw FP32 input.
void AddInput(Request& request, const std::string& name, const std::vector<int64_t>& shape,
              const std::vector<float>& values);

// A request for `model` on the raw vector `x`, with any `more` fields in text format.
Request VectorRequest(const std::string& model, const std::vector<float>& x,
                      const std::string& more = "");

// The elements of the first output. Throws if the call failed.
template <typename Element = float>
std::vector<Element> Values(const absl::StatusOr<Response>& response) {
  const std::string& bytes = response.value().raw_output_contents().at(0);
  std::vector<Element> values(bytes.size() / sizeof(Element));
  bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(Element));
  return values;
}

// Matches a status with `code` whose message holds `words`.
testing::Matcher<const absl::Status&> Is(absl::StatusCode code, const std::string& words = "");

}  // namespace opserve
