#include "engine/model.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>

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
    ASSIGN_OR_RETURN(const OperatorSpec* spec, FindOperator(name));
    Model::Step& step =
        model_.steps_.emplace_back(Model::Step{spec, AttributeValues(spec->attributes)});
    if (!Take('(') || Take(')')) return absl::OkStatus();
    do {
      RETURN_IF_ERROR(ParseAttribute(step));
    } while (Take(','));
    return Take(')') ? absl::OkStatus() : Expected("',' or ')'");
  }

  absl::Status ParseAttribute(Model::Step& step) {
    ASSIGN_OR_RETURN(const std::string name, TakeWord("an attribute's name"));
    if (!Take('=')) return Expected(fmt::format("'=' after {}", Quote(name)));
    ASSIGN_OR_RETURN(const std::string value, TakeWord("a value"));
    if (step.values.Has(name)) return step.values.Set(name, value);
    if (model_.chain_values_.Has(name)) return model_.chain_values_.Set(name, value);
    return UnknownAttribute(name, {&step, 1});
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

std::vector<TensorInfo> Model::DeclaredInputs() const {
  std::vector<TensorInfo> inputs = {{"x", TypeGiven("x_dtype").value_or(DataType::kFp32), {-1}}};
  const auto pools = [](const Step& step) { return step.spec->kind == OperatorKind::kRoiPool; };
  if (std::ranges::any_of(steps_, pools)) inputs.push_back({"rois", DataType::kFp32, {-1, 5}});
  return inputs;
}

std::vector<TensorInfo> Model::DeclaredOutputs() const {
  return {{"y", TypeGiven("y_dtype").value_or(DeclaredInputs().front().type), {-1}}};
}

}  // namespace opserve
