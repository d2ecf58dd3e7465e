// A whole chain, as its steps one by one in float32.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tests/reference/bounded.h"
#include "tests/reference/chain.h"
#include "tests/reference/selection.h"

namespace opserve::reference {

// A selection, and what it ranks: its input, or the logits behind that.
struct Selection {
  TopK top_k;
  Bounded keys;
  std::vector<int64_t> shape;  // Of the indices.
  std::string index_type;
};

struct Evaluation {
  Bounded values;                      // Before they are encoded.
  std::optional<Selection> selection;  // The chain's last.
};

bool HasReference(const Step& step);

// Each step may miss by its own bound on the input that it received, so the tolerances carry every
// earlier step's error. They hold unless an element is within its tolerance of overflowing, or of
// the edge of a function's domain. Every step must have a reference, and the chain must be valid.
Evaluation Evaluate(const std::vector<Step>& chain, Bounded x, std::span<const float> rois = {});

}  // namespace opserve::reference
