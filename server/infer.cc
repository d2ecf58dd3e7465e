#include "server/infer.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/status.h"
#include "proto/wire_codec.h"
#include "server/infer_request.h"

namespace opserve {
namespace {

using inference::ModelInferRequest;
using inference::ModelInferResponse;

void Describe(const TensorInfo& info, ModelInferResponse::InferOutputTensor& output) {
  output.set_name(info.name);
  output.set_datatype(std::string(NameOf(info.type)));
  output.mutable_shape()->Add(info.shape.begin(), info.shape.end());
  auto& parameters = *output.mutable_parameters();
  if (info.scale) parameters["scale"].set_double_param(*info.scale);
  if (info.zero_point) parameters["zero_point"].set_int64_param(*info.zero_point);
}

grpc::ByteBuffer EncodeResponse(const ModelInferRequest& request, const Answer& answer) {
  ModelInferResponse response;
  response.set_model_name(request.model_name());
  response.set_model_version(std::string(kModelVersion));
  response.set_id(request.id());
  auto& parameters = *response.mutable_parameters();
  parameters["backend"].set_string_param(std::string(NameOf(answer.backend)));
  parameters["batch_size"].set_int64_param(static_cast<int64_t>(answer.batch_size));

  std::vector<wire::Payload> payloads;
  const auto add = [&](const Tensor& output) {
    Describe(output.info(), *response.add_outputs());
    payloads.push_back({output.bytes(), output.owner()});
  };
  if (request.outputs().empty()) std::ranges::for_each(answer.outputs, add);
  for (const auto& wanted : request.outputs()) {
    for (const Tensor& output : answer.outputs) {
      if (output.info().name == wanted.name()) add(output);
    }
  }
  return wire::Encode(response, ModelInferResponse::kRawOutputContentsFieldNumber, payloads);
}

grpc::ByteBuffer EncodeForStream(const ModelInferRequest& request,
                                 const absl::StatusOr<Answer>& answer) {
  using inference::ModelStreamInferResponse;
  if (answer.ok()) {
    return wire::Nest(ModelStreamInferResponse::kInferResponseFieldNumber,
                      EncodeResponse(request, *answer));
  }
  // Clients pass on only the text, so it has all that a caller needs.
  std::string text = fmt::format("{}: {}", absl::StatusCodeToString(answer.status().code()),
                                 std::string(answer.status().message()));
  if (!request.id().empty()) text += fmt::format(" (id {})", Quote(request.id()));
  ModelStreamInferResponse response;
  response.set_error_message(text);
  response.mutable_infer_response()->set_model_name(request.model_name());
  response.mutable_infer_response()->set_id(request.id());
  return wire::Encode(response, /*field_number=*/0, /*payloads=*/{});
}

ModelCache::Entry Decode(grpc::ByteBuffer& message, ModelInferRequest& request,
                         ModelCache& models) {
  wire::MakeRoom(message, *request.mutable_raw_input_contents());
  const bool valid = wire::Decode(message, request);
  message.Clear();
  if (valid) return models.Find(request.model_name(), request.model_version());
  request.Clear();  // Its name and id may not be text.
  return models.Refuse(Invalid("the message is not a valid ModelInferRequest"));
}

absl::StatusOr<Job> Accept(const Service& service, absl::StatusOr<Model> model,
                           const std::shared_ptr<ModelInferRequest>& request,
                           Clock::time_point received) {
  if (!service.ready) return absl::UnavailableError("the server is stopping");
  RETURN_IF_ERROR(model.status());
  ASSIGN_OR_RETURN(Job job, MakeJob(*std::move(model), request, received));
  if (job.output_bytes() > kMaxMessageTensorBytes) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "the outputs would take {} bytes, past the limit of {} for one message",
                 job.output_bytes(), kMaxMessageTensorBytes);
  }
  return job;
}

// Calls `respond` with the request and its answer. Returns the bytes of its outputs.
template <typename Respond>
size_t Serve(Service& service, ModelCache& models, grpc::ByteBuffer& message,
             Clock::time_point deadline, Respond respond) {
  const Clock::time_point received = Clock::now();
  const auto request = std::make_shared<ModelInferRequest>();
  ModelCache::Entry found = Decode(message, *request, models);
  auto done = [request, received, &series = *found.series,
               respond = std::move(respond)](const absl::StatusOr<Answer>& answer) {
    series.Record(answer, Clock::now() - received);
    respond(*request, answer);
  };

  absl::StatusOr<Job> job = Accept(service, std::move(found.model), request, received);
  if (!job.ok()) {
    done(job.status());
    return 0;
  }
  const size_t output_bytes = job->output_bytes();
  job->deadline = std::min(job->deadline, deadline);
  job->done = std::move(done);
  service.engine.Submit(*std::move(job));
  return output_bytes;
}

}  // namespace

void Infer(Service& service, ModelCache& models, grpc::ByteBuffer& message,
           Clock::time_point deadline, Reply reply) {
  Serve(service, models, message, deadline,
        [reply = std::move(reply)](const auto& request, const auto& answer) {
          answer.ok() ? reply(EncodeResponse(request, *answer)) : reply(answer.status());
        });
}

size_t StreamInfer(Service& service, ModelCache& models, grpc::ByteBuffer& message,
                   Clock::time_point deadline, std::function<void(const grpc::ByteBuffer&)> reply) {
  return Serve(service, models, message, deadline,
               [reply = std::move(reply)](const auto& request, const auto& answer) {
                 reply(EncodeForStream(request, answer));
               });
}

}  // namespace opserve
