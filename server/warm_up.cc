#include "server/warm_up.h"

#include <algorithm>
#include <future>
#include <memory>
#include <utility>

#include "engine/status.h"

namespace opserve {
namespace {

constexpr int64_t kBoxes = 16;

Model WithStandIns(const Model& model) {
  Model complete = model;
  for (const Model::Step& step : model.steps()) {
    for (const AttributeSpec& spec : step.spec->attributes) {
      if (!spec.required || step.values.Given(spec.name)) continue;
      const std::string value(spec.choices.empty() ? "1" : spec.choices.front());
      // If this cannot be set, binding names the attribute.
      complete.Set({std::string(spec.name), value}).IgnoreError();
    }
  }
  return complete;
}

// `info` is a declared input. It gets a real shape and, if it is quantized, what that needs.
TensorInfo Concrete(const Model& model, TensorInfo info, const Shape& x_shape) {
  if (info.name != "x") {
    std::ranges::replace(info.shape, -1, kBoxes);
    return info;
  }
  info.shape = x_shape;
  const bool has_scale = model.chain_values().Given("x_scale").has_value();
  const std::optional<double> zero_point = model.chain_values().Given("x_zero_point");
  if (!model.TypeGiven("x_dtype") && (has_scale || zero_point)) {
    info.type = zero_point.value_or(0) < 0 ? DataType::kInt8 : DataType::kUint8;
  }
  if (IsInteger(info.type) && !has_scale) info.scale = 1;
  if (IsInteger(info.type) && !zero_point) info.zero_point = 0;
  return info;
}

absl::StatusOr<Job> MakeSampleJob(const Model& model, const Shape& x_shape) {
  std::vector<Tensor> inputs;
  for (const TensorInfo& declared : model.DeclaredInputs()) {
    ASSIGN_OR_RETURN(Tensor input, Tensor::Allocate(Concrete(model, declared, x_shape)));
    std::ranges::fill(input.bytes(), std::byte{0});
    inputs.push_back(std::move(input));
  }
  return Job::Create(model, std::move(inputs));
}

}  // namespace

absl::StatusOr<std::vector<Job>> MakeSampleJobs(const Model& model) {
  const Model complete = WithStandIns(model);
  std::vector<Job> samples;
  absl::Status refusal;
  // A classifier's logits, a YOLO head of either layout, and a feature map.
  for (const Shape& shape : {Shape{1, 1000}, Shape{1, 84, 128}, Shape{1, 16, 32, 32}}) {
    absl::StatusOr<Job> job = MakeSampleJob(complete, shape);
    refusal.Update(job.status());
    if (job.ok()) samples.push_back(*std::move(job));
  }
  if (samples.empty()) return refusal;
  return samples;
}

absl::Status WarmUp(Engine& engine, BackendKind backend, std::vector<Job> samples) {
  for (Job& job : samples) {
    // Shared, since the device's thread may still be in set_value when the wait ends.
    const auto outcome = std::make_shared<std::promise<absl::Status>>();
    std::future<absl::Status> status = outcome->get_future();
    job.backend = backend;
    job.done = [outcome](const absl::StatusOr<Answer>& answer) {
      outcome->set_value(answer.status());
    };
    engine.Submit(std::move(job));
    RETURN_IF_ERROR(status.get());
  }
  return absl::OkStatus();
}

}  // namespace opserve
