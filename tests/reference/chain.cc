#include "tests/reference/chain.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

namespace opserve::reference {
namespace {

bool HasTopK(const std::vector<Step>& chain) {
  return std::ranges::find(chain, "top_k", &Step::name) != chain.end();
}

bool MovesValues(const Step& step) {
  return step.IsOneOf({"identity", "top_k", "resize", "roi_pool", "roi_align"});
}

bool KeepsScale(const Step& step) {
  return MovesValues(step) || step.IsOneOf({"relu", "relu6", "clip"});
}

// The x_ and y_ attributes may stand on any step.
Step AllAttributes(const std::vector<Step>& chain) {
  Step whole;
  for (const Step& step : chain) {
    whole.attributes.insert(step.attributes.begin(), step.attributes.end());
  }
  return whole;
}

std::optional<Encoding> DefaultAfter(const Step& step, Type type) {
  struct Row {
    float steps_in_one;
    int zero_point;
  };
  const auto choose = [type](Row uint8, Row int8, Row int16) {
    const Row row = type == Type::kUint8 ? uint8 : type == Type::kInt8 ? int8 : int16;
    return Encoding{type, 1 / row.steps_in_one, row.zero_point};
  };
  if (step.IsOneOf({"sigmoid", "softmax"})) return choose({256, 0}, {256, -128}, {32768, 0});
  if (step.name == "log_softmax") return choose({16, 255}, {16, 127}, {2048, 0});
  if (step.name == "tanh" && step.Real("alpha", 1) == 1) {
    return choose({128, 128}, {128, 0}, {32768, 0});
  }
  return std::nullopt;
}

}  // namespace

bool Step::IsOneOf(std::initializer_list<std::string_view> names) const {
  return std::find(names.begin(), names.end(), name) != names.end();
}

std::string Step::Text(std::string_view attribute, std::string_view otherwise) const {
  const auto found = attributes.find(attribute);
  return found == attributes.end() ? std::string(otherwise) : found->second;
}

float Step::Real(std::string_view attribute, float otherwise) const {
  const std::string text = Text(attribute, "");
  return text.empty() ? otherwise : static_cast<float>(std::strtod(text.c_str(), nullptr));
}

int Step::Integer(std::string_view attribute, int otherwise) const {
  return std::stoi(Text(attribute, std::to_string(otherwise)));
}

bool Step::Flag(std::string_view attribute, bool otherwise) const {
  return Text(attribute, otherwise ? "true" : "false") == "true";
}

std::vector<Step> ParseChain(std::string_view name) {
  std::string spaced(name);
  std::replace_if(
      spaced.begin(), spaced.end(),
      [](char c) { return std::string_view("(=,)").find(c) != std::string_view::npos; }, ' ');

  std::vector<Step> chain;
  std::istringstream steps(spaced);
  for (std::string text; std::getline(steps, text, '|');) {
    std::istringstream words(text);
    Step& step = chain.emplace_back();
    words >> step.name;
    for (std::string attribute; words >> attribute;) words >> step.attributes[attribute];
  }
  return chain;
}

std::vector<std::string> OutputNames(const std::vector<Step>& chain) {
  if (chain.back().name == "argmax") return {"indices"};
  if (HasTopK(chain)) return {"values", "indices"};
  return {"y"};
}

Type OutputType(const std::vector<Step>& chain, Type x) {
  const std::string name = AllAttributes(chain).Text("y_dtype", "");
  for (const Type type : kTypes) {
    if (name == NameOf(type)) return type;
  }
  return HasTopK(chain) ? Type::kFp32 : x;
}

std::optional<Encoding> OutputEncoding(const std::vector<Step>& chain, const Encoding& x) {
  const Step whole = AllAttributes(chain);
  const Type type = chain.back().name == "argmax" ? Type::kFp32 : OutputType(chain, x.type);
  if (!IsQuantized(type)) return Encoding{type};
  if (whole.attributes.contains("y_scale")) {
    return Encoding{type, whole.Real("y_scale", 1), whole.Integer("y_zero_point", 0)};
  }
  if (type == x.type && std::all_of(chain.begin(), chain.end(), KeepsScale)) return x;

  const auto last = std::find_if_not(chain.rbegin(), chain.rend(), MovesValues);
  return last == chain.rend() ? std::nullopt : DefaultAfter(*last, type);
}

}  // namespace opserve::reference
