#include "engine/model.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>

#include "engine/binding.h"
#include "engine/status.h"

namespace opserve {
namespace {

absl::Status UnknownAttribute(std::string_view name, std::span<const Model::Step> steps) {
  std::vector<std::string_view> known;
  const auto add = [&](std::span<const AttributeSpec> specs) {
    for (const AttributeSpec& spec : specs) {
      if (std::ranges::find(known, spec.name) == known.end()) known.push_back(spec.name);
    }
  };
  for (const Model::Step& step : steps) add(step.spec->attributes);
  add(ChainAttributes());
  return Invalid("unknown attribute {}; {} takes {}", Quote(name),
                 steps.size() == 1 ? steps[0].spec->name : "the chain", fmt::join(known, ", "));
}

}  // namespace

// chain = step {"|" step};  step = word ["(" [word "=" word {"," word "=" word}] ")"]
class ModelParser {
 public:
  explicit ModelParser(std::string_view text) : text_(text) {}

  absl::StatusOr<Model> Parse() && {
    do {
      RETURN_IF_ERROR(ParseStep());
    } while (Take('|'));
    if (position_ < text_.size()) return Expected("'|' or the end");
    return std::move(model_);
  }

 private:
  absl::Status ParseStep() {
    if (model_.steps_.size() == kMaxSteps) {
      return Invalid("a chain has at most {} steps", kMaxSteps);
    }
    ASSIGN_OR_RETURN(const std::string name, TakeWord("an operator"));
    const size_t column = position_ - name.size() + 1;
    const absl::StatusOr<const OperatorSpec*> found = FindOperator(name);
    RETURN_IF_ERROR(At(column, found.ok() ? CheckMayFollow(**found) : found.status()));
    const OperatorSpec* spec = *found;
    Model::Step& step =
        model_.steps_.emplace_back(Model::Step{spec, AttributeValues(spec->attributes), column});
    if (!Take('(') || Take(')')) return absl::OkStatus();
    do {
      RETURN_IF_ERROR(ParseAttribute(step));
    } while (Take(','));
    return Take(')') ? absl::OkStatus() : Expected("',' or ')'");
  }

  absl::Status ParseAttribute(Model::Step& step) {
    ASSIGN_OR_RETURN(const std::string name, TakeWord("an attribute's name"));
    const size_t column = position_ - name.size() + 1;
    if (!Take('=')) return Expected(fmt::format("'=' after {}", Quote(name)));
    ASSIGN_OR_RETURN(const std::string value, TakeWord("a value"));
    if (step.values.Has(name)) return At(column, step.values.Set(name, value));
    if (model_.chain_values_.Has(name)) return At(column, model_.chain_values_.Set(name, value));
    return At(column, UnknownAttribute(name, {&step, 1}));
  }

  absl::Status CheckMayFollow(const OperatorSpec& next) const {
    for (const Model::Step& step : model_.steps_) {
      if (step.spec->kind == OperatorKind::kNms || next.kind == OperatorKind::kNms) {
        return Invalid("nms stands alone; it cannot be in a chain");
      }
      if (step.spec->ends_chain()) {
        return Invalid("{} ends a chain, so {} cannot follow it", step.spec->name, next.name);
      }
      if (step.spec->takes_rois() && next.takes_rois()) {
        return Invalid("a chain has at most one roi_ step, so {} cannot follow {}", next.name,
                       step.spec->name);
      }
    }
    return absl::OkStatus();
  }

  void SkipSpace() {
    while (position_ < text_.size() && absl::ascii_isspace(text_[position_])) ++position_;
  }

  bool Take(char symbol) {
    SkipSpace();
    if (position_ == text_.size() || text_[position_] != symbol) return false;
    ++position_;
    return true;
  }

  // A name or a number, in lower case.
  absl::StatusOr<std::string> TakeWord(std::string_view what) {
    SkipSpace();
    const size_t end = std::min(text_.find_first_of("|(),= \t\n\v\f\r", position_), text_.size());
    if (end == position_) return Expected(what);
    const std::string word(text_.substr(position_, end - position_));
    position_ = end;
    return absl::AsciiStrToLower(word);
  }

  absl::Status Expected(std::string_view what) const {
    const std::string_view rest = text_.substr(position_);
    return Invalid("model name {}, column {}: expected {}, found {}", Quote(text_), position_ + 1,
                   what, rest.empty() ? "the end" : Quote(rest));
  }

  std::string_view text_;
  size_t position_ = 0;
  Model model_;
};

absl::Status At(size_t column, absl::Status status) {
  if (status.ok()) return status;
  return Error(status.code(), "{} (column {} of the model name)", std::string(status.message()),
               column);
}

absl::StatusOr<Model> Model::Parse(std::string_view name) {
  if (name.size() > kMaxModelNameBytes) {
    return Invalid("the model name has {} bytes; the most is {}", name.size(), kMaxModelNameBytes);
  }
  return ModelParser(name).Parse();
}

absl::Status Model::Set(const Attribute& parameter) {
  const std::string name = absl::AsciiStrToLower(parameter.name);
  if (chain_values_.Has(name)) return chain_values_.Set(name, parameter.value);

  const auto takes_it = [&](const Step& step) { return step.values.Has(name); };
  const auto takers = std::ranges::count_if(steps_, takes_it);
  if (takers == 0) return UnknownAttribute(parameter.name, steps_);
  if (takers > 1) {
    return Invalid("{} steps have the attribute '{}'; write it inline, on the step that it is for",
                   takers, name);
  }
  return std::ranges::find_if(steps_, takes_it)->values.Set(name, parameter.value);
}

std::string Model::Label() const {
  std::string label;
  for (const Step& step : steps_) label.append(label.empty() ? "" : "|").append(step.spec->name);
  return label;
}

std::optional<DataType> Model::TypeGiven(std::string_view attribute) const {
  const std::optional<double> choice = chain_values_.Given(attribute);
  if (!choice) return std::nullopt;
  return kValueTypes[static_cast<size_t>(*choice)];
}

bool Model::Has(OperatorKind kind) const {
  return std::ranges::any_of(steps_, [=](const Step& step) { return step.spec->kind == kind; });
}

DataType Model::OutputType(DataType x) const {
  return TypeGiven("y_dtype").value_or(Has(OperatorKind::kTopK) ? DataType::kFp32 : x);
}

std::vector<TensorInfo> Model::DeclaredInputs() const {
  using enum DataType;
  if (Has(OperatorKind::kNms))
    return {{"boxes", kFp32, {-1, 4}}, {"scores", kFp32, {-1}}, {"classes", kInt64, {-1}}};
  std::vector<TensorInfo> inputs = {{"x", TypeGiven("x_dtype").value_or(kFp32), {-1}}};
  if (std::ranges::any_of(steps_, &OperatorSpec::takes_rois, &Step::spec))
    inputs.push_back({"rois", kFp32, {-1, 5}});
  return inputs;
}

std::vector<TensorInfo> Model::DeclaredOutputs() const {
  const Step& last = steps_.back();
  if (last.spec->kind == OperatorKind::kDetect) return {{"detections", DataType::kFp32, {-1, 7}}};
  if (last.spec->ends_chain()) return {{"indices", IndexTypeOf(last), {-1}}};
  const DataType type = OutputType(DeclaredInputs().front().type);
  const auto selection = std::find_if(steps_.rbegin(), steps_.rend(),
                                      [](const Step& step) { return step.spec->selects(); });
  if (selection == steps_.rend()) return {{"y", type, {-1}}};
  return {{"values", type, {-1}}, {"indices", IndexTypeOf(*selection), {-1}}};
}

}  // namespace opserve
