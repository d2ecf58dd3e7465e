#include "tests/conformance/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "tests/reference/activations.h"
#include "tests/reference/chain.h"
#include "tests/reference/evaluate.h"
#include "tests/reference/softmax.h"

namespace opserve::conformance {
namespace {

using reference::Expected;
using reference::Step;

std::string Show(const Encoding& encoding, Code code) {
  return fmt::format("{} ({:#x})", encoding.Decode(code), code);
}

std::string ShowForm(const Encoding& encoding, const Dims& shape) {
  return fmt::format("{} [{}], scale {}, zero point {}", NameOf(encoding.type),
                     fmt::join(shape, ", "), encoding.scale, encoding.zero_point);
}

std::string WrongForm(const Array& y, const Encoding& encoding, const Dims& shape) {
  if (y.encoding == encoding && y.shape == shape) return "";
  return fmt::format("y is {}; expected {}", ShowForm(y.encoding, y.shape),
                     ShowForm(encoding, shape));
}

// Lists the first few wrong elements. `x`, if given, has an element for each of `y`.
template <typename IsRight, typename ShowExpected>
std::string WrongElements(const Array* x, const Array& y, const IsRight& is_right,
                          const ShowExpected& show_expected) {
  constexpr size_t kShown = 4;
  std::string lines;
  size_t wrong = 0;
  for (size_t i = 0, size = y.size(); i < size; ++i) {
    if (is_right(i) || ++wrong > kShown) continue;
    const std::string input = x ? fmt::format("x {}, ", Show(x->encoding, x->code(i))) : "";
    lines += fmt::format("\n  [{}]: {}got {}, expected {}", i, input, Show(y.encoding, y.code(i)),
                         show_expected(i));
  }
  return wrong == 0 ? "" : fmt::format("{} of {} elements are wrong:{}", wrong, y.size(), lines);
}

std::string ShowBound(const Expected& expected, const Encoding& y) {
  return fmt::format("{:.9g} within {:.3g}", expected.value,
                     expected.tolerance + y.Step(expected.value));
}

// Conversions are exact, which is more than `identity` promises as an activation.
std::string CastFaults(const Array& x, const Array& y) {
  const auto is_right = [&](size_t i) {
    return y.encoding.IsEncodingOf(x[i], y.code(i)) ||
           y.encoding.IsEncodingOf(reference::FlushSubnormal(x[i]), y.code(i));
  };
  return WrongElements(&x, y, is_right,
                       [&](size_t i) { return Show(y.encoding, y.encoding.Encode(x[i])); });
}

std::string ActivationFaults(const std::vector<Step>& steps, const Array& x, const Array& y) {
  const reference::ActivationChain chain(steps);
  const auto is_right = [&](size_t i) {
    const auto fits = [&](float input) {
      return y.encoding.ErrorShare(chain(input), y.code(i)) <= 1;
    };
    return fits(x[i]) || fits(reference::FlushSubnormal(x[i]));
  };
  return WrongElements(&x, y, is_right,
                       [&](size_t i) { return ShowBound(chain(x[i]), y.encoding); });
}

std::string SoftmaxFaults(const Step& step, const Array& x, const Array& y) {
  const int axis = step.Integer("axis", -1);
  const float beta = step.Real("beta", 1);
  const bool log = step.name == "log_softmax";
  if (!log && SizeOf(x.encoding.type) == 1 && y.encoding.type == x.encoding.type &&
      !step.attributes.contains("y_scale")) {
    return Differences(y, {y.encoding, y.shape,
                           reference::FixedPointSoftmax(x.bytes, x.encoding, x.shape, axis, beta)});
  }
  const std::vector<Expected> expected =
      (log ? reference::LogSoftmax : reference::Softmax)(x.Decoded(), x.shape, axis, beta);
  return ErrorsPastBound(x, y, [&](size_t i) { return expected[i]; });
}

// roi_pool promises the very bits, the sign of a zero among them.
std::string BitFaults(const std::vector<float>& expected, const Array& y) {
  return WrongElements(
      nullptr, y, [&](size_t i) { return y.encoding.IsEncodingOf(expected[i], y.code(i)); },
      [&](size_t i) { return Show(y.encoding, y.encoding.Encode(expected[i])); });
}

// An exact value must be rounded correctly.
std::string BoundFaults(const reference::Bounded& expected, const Array& y) {
  const auto is_right = [&](size_t i) {
    if (expected.tolerances[i] > 0) return y.encoding.ErrorShare(expected[i], y.code(i)) <= 1;
    return y[i] == expected.values[i] || y.encoding.IsEncodingOf(expected.values[i], y.code(i));
  };
  return WrongElements(nullptr, y, is_right,
                       [&](size_t i) { return ShowBound(expected[i], y.encoding); });
}

std::string IndexFaults(const reference::Selection& expected, const Indices& indices) {
  if (NameOf(indices.type) != expected.index_type || indices.shape != expected.shape) {
    return fmt::format("indices is {} [{}]; expected {} [{}]", NameOf(indices.type),
                       fmt::join(indices.shape, ", "), expected.index_type,
                       fmt::join(expected.shape, ", "));
  }
  const std::vector<size_t> wrong = expected.top_k.Misplaced(expected.keys, indices.values);
  if (wrong.empty()) return "";
  const size_t i = wrong.front();
  return fmt::format("{} of the lines have wrong indices:\n  [{}]: got {}, expected {}",
                     wrong.size(), i, indices.values[i], expected.top_k.Indices(expected.keys)[i]);
}

std::string ChainFaults(const std::vector<Step>& steps, const Request& request,
                        const Encoding& encoding, const Result& result) {
  const auto [values, selection] =
      reference::Evaluate(steps, reference::Bounded::Exactly(request.x.Decoded(), request.x.shape),
                          request.rois.value_or(Boxes{}).values);
  if (selection) {
    std::string fault = IndexFaults(*selection, result.indices);
    if (!fault.empty() || steps.back().name == "argmax") return fault;
  }
  if (std::string fault = WrongForm(result.y, encoding, values.shape); !fault.empty()) return fault;
  if (steps.size() == 1 && steps.front().name == "roi_pool") {
    return BitFaults(values.values, result.y);
  }
  return BoundFaults(values, result.y);
}

}  // namespace

std::string Faults(const Request& request, const Result& result) {
  const Array& x = request.x;
  const Array& y = result.y;
  const std::vector<Step> steps = reference::ParseChain(request.model);
  for (const Step& step : steps) {
    if (!reference::HasReference(step)) return step.name + " has no reference";
  }
  if (const auto names = reference::OutputNames(steps); result.names != names) {
    return fmt::format("the outputs are {}; expected {}", fmt::join(result.names, ", "),
                       fmt::join(names, ", "));
  }
  const std::optional<Encoding> encoding = reference::OutputEncoding(steps, x.encoding);
  if (!encoding) return "it ran without the y_scale that it requires";

  const std::string lone = steps.size() == 1 ? steps.front().name : "";
  const bool softmax = lone == "softmax" || lone == "log_softmax";
  if (!softmax && !reference::AreActivations(steps)) {
    return ChainFaults(steps, request, *encoding, result);
  }
  if (std::string fault = WrongForm(y, *encoding, x.shape); !fault.empty()) return fault;
  if (softmax) return SoftmaxFaults(steps.front(), x, y);
  return lone == "identity" ? CastFaults(x, y) : ActivationFaults(steps, x, y);
}

std::string ErrorsPastBound(const Array& x, const Array& y,
                            const std::function<Expected(size_t)>& expected) {
  return WrongElements(
      &x, y, [&](size_t i) { return y.encoding.ErrorShare(expected(i), y.code(i)) <= 1; },
      [&](size_t i) { return ShowBound(expected(i), y.encoding); });
}

std::string Differences(const Array& got, const Array& expected) {
  if (std::string fault = WrongForm(got, expected.encoding, expected.shape); !fault.empty()) {
    return fault;
  }
  return WrongElements(
      nullptr, got, [&](size_t i) { return got.code(i) == expected.code(i); },
      [&](size_t i) { return Show(expected.encoding, expected.code(i)); });
}

std::string Differences(const Result& got, const Result& expected) {
  return got.indices == expected.indices ? Differences(got.y, expected.y) : "the indices differ";
}

}  // namespace opserve::conformance
