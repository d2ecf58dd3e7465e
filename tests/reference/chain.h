// A model name, taken apart so that the references can follow it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/reference/encoding.h"

namespace opserve::reference {

struct Step {
  std::string name;
  std::map<std::string, std::string, std::less<>> attributes;

  std::string Text(std::string_view attribute, std::string_view otherwise) const;
  float Real(std::string_view attribute, float otherwise) const;
  int Integer(std::string_view attribute, int otherwise) const;
};

// `name` must be well formed, with operators and attributes in lower case and types in capitals:
// "linear(alpha=2) | relu(y_dtype=FP16)".
std::vector<Step> ParseChain(std::string_view name);

Type OutputType(const std::vector<Step>& chain, Type x);

// How the chain's `y` is encoded, defaults applied. Empty if it needs a `y_scale` and has none.
std::optional<Encoding> OutputEncoding(const std::vector<Step>& chain, const Encoding& x);

}  // namespace opserve::reference
