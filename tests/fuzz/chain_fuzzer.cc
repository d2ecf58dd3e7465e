// Model names. An input is one.
#include <absl/strings/ascii.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "engine/chain.h"
#include "engine/model.h"
#include "tests/fuzz/require.h"

namespace opserve::fuzz {
namespace {

void CheckRefusal(const absl::Status& status) {
  Require(absl::IsInvalidArgument(status) || absl::IsNotFound(status) ||
              absl::IsResourceExhausted(status),
          "a refusal blames the request", status.ToString());
  Require(!status.message().empty() && std::ranges::all_of(status.message(), absl::ascii_isprint),
          "a refusal is one printable line", status.ToString());
}

// Everything that a model says, in one spelling.
std::string Spell(const Model& model) {
  std::string name;
  const auto add = [&](const AttributeValues& values) {
    for (const AttributeSpec& spec : values.specs()) {
      if (const auto given = values.Given(spec.name))
        name += fmt::format(" {}={}", spec.name, *given);
    }
  };
  add(model.chain_values());
  for (const Model::Step& step : model.steps()) {
    name += fmt::format("|{}", step.spec->name);
    add(step.values);
  }
  return name;
}

std::string Shout(std::string_view name) {
  std::string loud;
  for (const char c : name) {
    const bool symbol = std::string_view("|(),=").find(c) != std::string_view::npos;
    loud += symbol ? std::string{' ', c, '\t'} : std::string{absl::ascii_toupper(c)};
  }
  return loud;
}

void Check(std::string_view name) {
  const absl::StatusOr<Model> model = Model::Parse(name);
  if (const std::string loud = Shout(name); loud.size() <= kMaxModelNameBytes) {
    const absl::StatusOr<Model> same = Model::Parse(loud);
    Require(same.status().code() == model.status().code() &&
                (!model.ok() || Spell(*same) == Spell(*model)),
            "spaces and letter case do not matter");
  }
  if (!model.ok()) return CheckRefusal(model.status());
  Require(Model::Parse(model->Label()).ok(), "a label is a model name");

  std::vector<TensorInfo> inputs = model->DeclaredInputs();
  for (TensorInfo& input : inputs) {
    std::ranges::replace(input.shape, -1, 7);
    if (input.name == "x") input.shape.resize(model->Has(OperatorKind::kDetect) ? 3 : 4, 7);
  }
  const absl::StatusOr<Chain> chain = Chain::Bind(*model, inputs);
  if (!chain.ok()) return CheckRefusal(chain.status());
  const auto same_kind = [](const TensorInfo& a, const TensorInfo& b) {
    return a.name == b.name && a.type == b.type;
  };
  Require(std::ranges::equal(chain->outputs(), model->DeclaredOutputs(), same_kind),
          "the outputs are those that the metadata declares");
}

}  // namespace
}  // namespace opserve::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  opserve::fuzz::Check({reinterpret_cast<const char*>(data), size});
  return 0;
}
