#include "engine/chain.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "engine/binding.h"
#include "engine/encodings.h"
#include "engine/stage_list.h"
#include "engine/status.h"
#include "kernels/cpu/kernels.h"
#include "kernels/tables.h"

namespace opserve {
namespace {

using kernels::Encoding;

// Each costs the host some nanoseconds and up to 16 bytes.
constexpr double kMaxSamples = 1 << 24;

// The inputs in the order that the model declares them. An optional one may be null.
absl::StatusOr<std::vector<const TensorInfo*>> MatchInputs(const Model& model,
                                                           std::span<const TensorInfo> inputs) {
  const std::vector<TensorInfo> declared = model.DeclaredInputs();
  std::vector<const TensorInfo*> matched(declared.size());
  for (const TensorInfo& input : inputs) {
    const size_t place =
        std::ranges::find(declared, input.name, &TensorInfo::name) - declared.begin();
    if (place == declared.size()) {
      std::vector<std::string_view> names(declared.size());
      std::ranges::transform(declared, names.begin(), &TensorInfo::name);
      return Invalid("unknown input {}; {} takes '{}'", Quote(input.name), model.Label(),
                     fmt::join(names, "' and '"));
    }
    if (matched[place] != nullptr) return Invalid("input '{}' is given twice", input.name);
    RETURN_IF_ERROR(input.CheckShape());
    matched[place] = &input;
  }
  for (size_t place = 0; place < declared.size(); ++place) {
    if (matched[place] == nullptr && !IsOptionalInput(declared[place].name)) {
      return Invalid("{} needs the input '{}'", model.Label(), declared[place].name);
    }
  }
  return matched;
}

kernels::ActivationStep ActivationOf(const Model::Step& step) {
  kernels::ActivationStep activation = {step.spec->activation};
  for (size_t i = 0; i < step.spec->attributes.size(); ++i) {
    activation.attributes[i] =
        static_cast<float>(step.values.Get(step.spec->attributes[i].name).value_or(0));
  }
  return activation;
}

// A lone softmax within one 8-bit type is the integer algorithm.
absl::Status PreferFixedPoint(kernels::Stage& stage) {
  const auto* op = std::get_if<kernels::Softmax>(&stage.operation);
  if (op == nullptr || op->log || SizeOf(stage.x.type) != 1 ||
      stage.y != UnitEncoding(stage.x.type)) {
    return absl::OkStatus();
  }
  const double step = double{op->beta} * stage.x.scale;
  if (step < kernels::kMinFixedPointStep) {
    return Invalid("beta * x_scale is {:g}; the 8-bit softmax needs at least 2^-26", step);
  }
  stage.operation = kernels::FixedPointSoftmax{op->lines, kernels::MakeExpTable(step)};
  return absl::OkStatus();
}

absl::Status AddBins(kernels::Pooling& op, bool empty, std::span<const Tensor> inputs) {
  std::vector<kernels::Box> boxes;
  if (op.rule != kernels::BinRule::kResize) {
    ASSIGN_OR_RETURN(boxes, ReadBoxes(inputs[1], op));
  }
  // Only the output's size bounds the number of bins, and it does not once there are no channels.
  if (empty) return absl::OkStatus();
  while (std::ssize(boxes) < op.boxes) boxes.push_back({static_cast<int32_t>(boxes.size())});
  if (const double samples = kernels::CountSamples(op, boxes); samples > kMaxSamples) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "the boxes have {:.0f} rows and columns of samples; the limit is {}. Send smaller "
                 "boxes, or a small sampling_ratio",
                 samples, kMaxSamples);
  }
  op.bins = std::make_shared<kernels::RoiBins>(kernels::ComputeBins(op, boxes));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Chain> Chain::Bind(const Model& model, std::span<const TensorInfo> inputs) {
  ASSIGN_OR_RETURN(const auto matched, MatchInputs(model, inputs));
  Facts facts = {.outputs = model.DeclaredOutputs()};
  RETURN_IF_ERROR(model.Has(OperatorKind::kNms) ? facts.BindSuppression(model, matched)
                                                : facts.BindSteps(model, matched));
  for (const TensorInfo* input : matched) {
    if (input != nullptr) facts.inputs.push_back(*input);
  }
  facts.CountBytes();

  facts.key = fmt::format("{} {} {}", model.Label(), NameOf(facts.stages.front().x.type),
                          NameOf(facts.outputs.front().type));
  for (kernels::Stage& stage : facts.stages) {
    const auto* op = std::get_if<kernels::Elementwise>(&stage.operation);
    if (op && SizeOf(stage.x.type) == 1) stage.operation = kernels::Tabulate(*op, stage.x, stage.y);
    facts.key += fmt::format(" {}", stage.operation.index());
  }
  return Chain(std::move(facts));
}

absl::Status Chain::Facts::BindSuppression(const Model& model,
                                           std::span<const TensorInfo* const> given) {
  for (const AttributeSpec& attribute : ChainAttributes()) {
    if (model.chain_values().Given(attribute.name)) {
      return Invalid("nms has no 'x' or 'y', so it does not take '{}'", attribute.name);
    }
  }
  const Model::Step& step = model.steps().front();
  ASSIGN_OR_RETURN(Bound bound, BindNms(step, *given[0], *given[1], given[2]));
  box_format = static_cast<BoxFormat>(step.values.Get("box_format").value_or(0));
  stages.push_back({.operation = std::move(bound.operation), .indices = bound.indices});
  outputs.front().shape = bound.shape;
  return absl::OkStatus();
}

absl::Status Chain::Facts::BindSteps(const Model& model, std::span<const TensorInfo* const> given) {
  ASSIGN_OR_RETURN(const Encoding from, InputEncoding(model, *given[0]));
  ASSIGN_OR_RETURN(const Encoding to, OutputEncoding(model, from));

  StageList list;
  TensorInfo& y = outputs.front();
  y.shape = given[0]->shape;
  for (const Model::Step& step : model.steps()) {
    if (step.spec->kind == OperatorKind::kActivation) {
      // Within a chain, an identity would only stand in the way of fusing its neighbours.
      if (step.spec->name != "identity" || &step == &model.steps().back())
        list.Add(ActivationOf(step));
      continue;
    }
    absl::StatusOr<Bound> bound = BindStep(step, y.shape, given.size() > 1 ? given[1] : nullptr);
    RETURN_IF_ERROR(At(step.column, bound.status()));
    y.shape = bound->shape;
    RETURN_IF_ERROR(At(step.column, y.CheckShape()));
    if (step.spec->selects()) outputs.back().shape = y.shape;
    list.Add(*std::move(bound));
  }
  stages = std::move(list).Finish(given[0]->elements(), from, to);

  if (model.steps().back().spec->ends_chain()) {
    if (model.Has(OperatorKind::kDetect)) {
      for (kernels::Stage& stage : stages) stage.indices.reset();
    }
    return absl::OkStatus();
  }
  y.type = to.type;
  if (IsInteger(to.type)) {
    y.scale = to.scale;
    y.zero_point = to.zero_point;
  }
  return model.steps().size() == 1 ? PreferFixedPoint(stages.front()) : absl::OkStatus();
}

void Chain::Facts::CountBytes() {
  for (const TensorInfo& input : inputs) input_bytes += input.bytes();
  for (const TensorInfo& output : outputs) output_bytes += output.bytes();
  for (const kernels::Stage& stage : stages) {
    if (&stage != &stages.back()) working_bytes += stage.y_bytes();
    if (const kernels::Pooling* op = kernels::PoolingIn(stage.operation); op && !stage.empty()) {
      const size_t taps = op->weighted() ? 4 : 0;  // Typically.
      working_bytes += op->boxes * (op->pooled_h + op->pooled_w) *
                       (sizeof(kernels::CellRange) + taps * sizeof(kernels::Tap));
    }
    scratch_bytes = std::max(scratch_bytes, kernels::cpu::ScratchBytes(stage));
  }
}

bool Chain::can_share_outputs() const {
  return std::ranges::all_of(facts_->stages, &kernels::Stage::oblivious);
}

absl::StatusOr<std::vector<kernels::Stage>> Chain::Lower(std::span<const Tensor> inputs) const {
  std::vector<kernels::Stage> stages = facts_->stages;
  for (kernels::Stage& stage : stages) {
    auto* const suppression = std::get_if<kernels::Suppression>(&stage.operation);
    if (kernels::Pooling* pooling = kernels::PoolingIn(stage.operation)) {
      RETURN_IF_ERROR(AddBins(*pooling, stage.empty(), inputs));
    } else if (suppression && suppression->source == kernels::Suppression::Source::kCandidates) {
      ASSIGN_OR_RETURN(auto candidates, ReadCandidates(inputs, facts_->box_format));
      suppression->capacity = std::min<int64_t>(
          suppression->capacity, std::ranges::count_if(candidates, [&](const auto& box) {
            return suppression->Passes(box.score);
          }));
      suppression->candidates = std::make_shared<decltype(candidates)>(std::move(candidates));
    }
  }
  return stages;
}

}  // namespace opserve
