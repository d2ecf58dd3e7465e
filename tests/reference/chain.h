// A model name, taken apart so that the references can follow it.
#pragma once

#include <functional>
#include <initializer_list>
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

  bool IsOneOf(std::initializer_list<std::string_view> names) const;

  std::string Text(std::string_view attribute, std::string_view otherwise) const;
  float Real(std::string_view attribute, float otherwise) const;
  int Integer(std::string_view attribute, int otherwise) const;
  bool Flag(std::string_view attribute, bool otherwise) const;
};

// `name` must be well formed, with operators and attributes in lower case and types in capitals:
// "linear(alpha=2) | relu(y_dtype=FP16)".
std::vector<Step> ParseChain(std::string_view name);

// In order: `y`; or `values` and `indices`; or `indices` alone.
std::vector<std::string> OutputNames(const std::vector<Step>& chain);

Type OutputType(const std::vector<Step>& chain, Type x);

// How the chain's `y` or `values` is encoded, defaults applied. Empty if it needs a `y_scale` and
// has none.
std::optional<Encoding> OutputEncoding(const std::vector<Step>& chain, const Encoding& x);

}  // namespace opserve::reference
