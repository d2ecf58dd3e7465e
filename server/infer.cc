#include "server/infer.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/status.h"
#include "proto/wire_codec.h"
#include "proto/wire_message.h"
#include "server/log.h"
#include "server/response.h"
#include "server/shared_tensors.h"

namespace opserve {
namespace {

using enum absl::StatusCode;
using inference::ModelInferRequest;

constexpr size_t kMaxIdBytes = 4096;

// Typed contents are parsed by protobuf, into up to this many times their size.
constexpr size_t kMaxTypedBytes = size_t{64} << 20;
constexpr size_t kParseGrowth = 16;

bool IsText(const std::string& id) {
  if (std::ranges::all_of(id, absl::ascii_isascii)) return true;
  std::string field;
  wire::AppendBytes(ModelInferRequest::kIdFieldNumber, id, field);
  return ModelInferRequest().ParseFromString(field);
}

// One request, from its message to its reply, after which it deletes itself.
class Inference final : public CallQueue::Operation {
 public:
  Inference(Service& service, bool on_stream, Exchange& exchange)
      : service_(service), on_stream_(on_stream), exchange_(exchange) {}

  void Start(PlanCache& plans) {
    absl::StatusOr<Job> job = MakeJob(plans);
    if (!job.ok()) {
      answer_ = job.status();
      return Proceed(true);
    }
    job->done = [this](absl::StatusOr<Answer> answer) {
      const absl::Status delivered =
          answer.ok() && shared_ ? shared_->Deliver(answer->outputs) : absl::OkStatus();
      answer_ = delivered.ok() ? std::move(answer) : delivered;
      exchange_.Resume(*this);
    };
    service_.engine.Submit(*std::move(job));
  }

  void Proceed(bool /*ok*/) override {
    const std::unique_ptr<Inference> self(this);
    entry_->series.Record(answer_, received_);
    exchange_.Reply(answer_.ok() ? Encode(*answer_) : Report(answer_.status()));
  }

 private:
  absl::StatusOr<grpc::ByteBuffer> Report(const absl::Status& error) const {
    LogFailedRequest(id_, entry_->model_name, exchange_.peer(), error);
    if (on_stream_) return EncodeStreamError(entry_->model_name, id_, error);
    return error;
  }

  // Sets `entry_` in any case. The message is freed before the job runs.
  absl::StatusOr<Job> MakeJob(PlanCache& plans) {
    const wire::Message message(exchange_.TakeMessage());
    wire::Message::Ranges raw;
    if (const absl::Status read = ReadEnvelope(message, plans, raw); !read.ok()) {
      entry_ = plans.Refuse(read);
    }
    if (!service_.serving) return absl::UnavailableError("the server is stopping");
    RETURN_IF_ERROR(entry_->plan.status());
    const Plan& plan = *entry_->plan;
    RETURN_IF_ERROR(CheckRoomFor(plan.chain));
    if (plan.chain.output_bytes() > kMaxMessageTensorBytes && !plan.outputs.front().shared) {
      return Error(kResourceExhausted,
                   "the outputs would take {} bytes, past the limit of {} for one message",
                   plan.chain.output_bytes(), kMaxMessageTensorBytes);
    }
    if (plan.uses_shared_memory) {
      RETURN_IF_ERROR(service_.shared_memory.CheckAccess(exchange_.peer()));
      ASSIGN_OR_RETURN(shared_, SharedTensors::Locate(plan, service_.shared_memory));
    }
    exchange_.Expect(plan.chain.output_bytes());

    Job job = {.chain = plan.chain,
               .backend = plan.backend,
               .priority = plan.priority,
               .deadline = exchange_.deadline(),
               .cancelled = &exchange_.cancelled(),
               .answer_share = &exchange_.answer_share()};
    if (plan.timeout) job.deadline = std::min(job.deadline, received_ + *plan.timeout);
    for (size_t i = 0; i < plan.inputs.size(); ++i) {
      ASSIGN_OR_RETURN(Tensor input, Input(i, message, raw));
      job.inputs.push_back(std::move(input));
    }
    if (shared_) RETURN_IF_ERROR(shared_->Supply(job));
    return job;
  }

  absl::Status CheckRoomFor(const Chain& chain) const {
    absl::Status room = service_.engine.CheckRoomFor(chain);
    Forecast& forecast = service_.forecast;
    if (absl::IsUnavailable(room)) forecast.NoteOverload();
    if (forecast.overloaded() && !absl::IsResourceExhausted(room))
      forecast.NoteNeed(exchange_.peer(), chain.bytes());
    return room;
  }

  absl::Status ReadEnvelope(const wire::Message& message, PlanCache& plans,
                            wire::Message::Ranges& raw) {
    wire::Message::Ranges ids;
    std::string envelope;
    envelope.reserve(256);
    if (!message.Split(message.whole(),
                       {{ModelInferRequest::kIdFieldNumber, ids},
                        {ModelInferRequest::kRawInputContentsFieldNumber, raw}},
                       envelope)) {
      return NotARequest();
    }
    if (!ids.empty()) {
      if (ids.back().size > kMaxIdBytes) return Invalid("the id has over {} bytes", kMaxIdBytes);
      message.Append(ids.back(), id_);
      if (!IsText(id_)) return id_.clear(), NotARequest();
    }
    if (envelope.size() > kMaxTypedBytes) {
      return Error(kResourceExhausted,
                   "the typed contents take {} bytes; the limit is {}. Use raw_input_contents",
                   envelope.size(), kMaxTypedBytes);
    }
    Budget& budget = service_.engine.budget();
    size_t parsing = 0;
    if (envelope.size() > kEnvelopeBytes) {
      parsing = std::min(kParseGrowth * envelope.size(), budget.limit() / 2);
      RETURN_IF_ERROR(budget.Take(parsing));
    }
    absl::InlinedVector<size_t, 4> sizes(raw.size());
    std::ranges::transform(raw, sizes.begin(), &wire::Message::Range::size);
    entry_ = plans.Find(std::move(envelope), sizes);
    if (parsing > 0) budget.GiveBack(parsing);
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> Input(size_t index, const wire::Message& message,
                               const wire::Message::Ranges& raw) const {
    const Plan::Source& source = entry_->plan->inputs[index];
    if (const auto* typed = std::get_if<Tensor>(&source)) return *typed;
    if (std::holds_alternative<SharedRange>(source)) return shared_->Input(index);
    absl::StatusOr<Tensor> tensor = Tensor::Allocate(entry_->plan->chain.inputs()[index]);
    if (tensor.ok()) message.Copy(raw[std::get<size_t>(source)], tensor->bytes().data());
    return tensor;
  }

  grpc::ByteBuffer Encode(const Answer& answer) const {
    const Plan& plan = *entry_->plan;
    if (!plan.chain.variable_length()) {
      return EncodeResponse(entry_->response_head, plan, id_, answer, on_stream_);
    }
    const std::span result(&answer.outputs.front().info(), 1);
    return EncodeResponse(EncodeResponseHead(entry_->model_name, plan, result), plan, id_, answer,
                          on_stream_);
  }

  Service& service_;
  const bool on_stream_;
  Exchange& exchange_;
  const Clock::time_point received_ = Clock::now();
  std::string id_;
  std::shared_ptr<const PlanCache::Entry> entry_;
  std::optional<SharedTensors> shared_;
  absl::StatusOr<Answer> answer_;
};

}  // namespace

void Infer(Service& service, PlanCache& plans, bool on_stream, Exchange& exchange) {
  (new Inference(service, on_stream, exchange))->Start(plans);
}

}  // namespace opserve
