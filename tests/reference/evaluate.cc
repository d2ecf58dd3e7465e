#include "tests/reference/evaluate.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tests/reference/activations.h"
#include "tests/reference/bilinear.h"
#include "tests/reference/layout.h"
#include "tests/reference/roi_pool.h"
#include "tests/reference/softmax.h"

namespace opserve::reference {
namespace {

bool IsSoftmax(const Step& step) { return step.IsOneOf({"softmax", "log_softmax"}); }
bool IsSelection(const Step& step) { return step.IsOneOf({"top_k", "argmax"}); }
bool ChannelsLast(const Step& step) { return step.Text("layout", "nchw") == "nhwc"; }

double LargestFinite(std::span<const float> numbers) {
  double largest = 0;
  for (const float number : numbers) {
    if (std::isfinite(number)) largest = std::max<double>(largest, std::abs(number));
  }
  return largest;
}

Bounded Activate(const Step& step, Bounded x) {
  const ActivationChain activation({step});
  // These have nothing to round, so the ties that they make are real.
  const bool exact = step.IsOneOf({"identity", "abs", "relu", "relu6", "clip"});
  for (size_t i = 0; i < x.size(); ++i) {
    const Expected y = activation.Carry(x[i]);
    x.Set(i, {y.value, exact && x.tolerances[i] == 0 ? 0 : y.tolerance});
  }
  return x;
}

// A logarithm of a probability moves by at most beta times the errors of its own logit and of the
// line's worst.
Bounded Normalize(const Step& step, Bounded x) {
  const bool log = step.name == "log_softmax";
  const int axis = step.Integer("axis", -1);
  const float beta = step.Real("beta", 1);
  const std::vector<Expected> y = (log ? LogSoftmax : Softmax)(x.values, x.shape, axis, beta);

  const Lines lines(x.shape, axis);
  for (size_t line = 0; line < lines.count; ++line) {
    const double worst = LargestFinite(lines.Read<float>(x.tolerances, line));
    for (size_t i = 0, at = lines.At(line, 0); i < lines.length; ++i, at += lines.stride) {
      const double shift = beta * (x.tolerances[at] + worst);
      const double carried = log ? shift : std::fmin(y[at].value * std::expm1(shift), 1);
      x.Set(at, {y[at].value, y[at].tolerance + carried * (1 + kSoftmaxError)});
    }
  }
  return x;
}

// A maximum is off by no more than the worst of its cells.
Bounded Pool(const Step& step, const Bounded& x, std::span<const float> rois) {
  const RoiPool pool = {.pooled_h = step.Integer("pooled_h", 0),
                        .pooled_w = step.Integer("pooled_w", 0),
                        .spatial_scale = step.Real("spatial_scale", 1),
                        .arm = step.Text("variant", "caffe") == "arm",
                        .nhwc = ChannelsLast(step)};
  return {pool.OutputShape(x.shape, std::ssize(rois) / 5), pool(x.values, x.shape, rois),
          pool(x.tolerances, x.shape, rois)};
}

// So is a weighted mean, before its own error.
Bounded Means(const Bounded& x, const std::vector<double>& means, std::vector<int64_t> shape) {
  const double carried = LargestFinite(x.tolerances);
  const double tolerance = carried + kBilinearError * (LargestFinite(x.values) + carried);
  Bounded y = Bounded::Exactly(std::vector<float>(means.size()), std::move(shape));
  for (size_t i = 0; i < means.size(); ++i) y.Set(i, {means[i], tolerance});
  return y;
}

Bounded Align(const Step& step, const Bounded& x, std::span<const float> rois) {
  const RoiAlign align = {.pooled_h = step.Integer("pooled_h", 0),
                          .pooled_w = step.Integer("pooled_w", 0),
                          .aligned = step.Flag("aligned", false),
                          .spatial_scale = step.Real("spatial_scale", 1),
                          .sampling_ratio = step.Integer("sampling_ratio", 0)};
  const Layout map(x.shape, ChannelsLast(step));
  return Means(x, align(x.values, map, rois),
               map.ShapeOf(std::ssize(rois) / 5, align.pooled_h, align.pooled_w));
}

Bounded Scale(const Step& step, const Bounded& x) {
  const Resize resize = {.height = step.Integer("height", 0),
                         .width = step.Integer("width", 0),
                         .align_corners = step.Flag("align_corners", false)};
  const Layout map(x.shape, ChannelsLast(step));
  return Means(x, resize(x.values, map), map.ShapeOf(map.images, resize.height, resize.width));
}

TopK TopKOf(const Step& step) {
  return {static_cast<size_t>(step.Integer("k", 1)), step.Integer("axis", -1),
          step.Flag("largest", true)};
}

Bounded Apply(const Step& step, Bounded x, std::span<const float> rois) {
  if (IsSoftmax(step)) return Normalize(step, std::move(x));
  if (IsSelection(step)) return TopKOf(step).Values(x);
  if (step.name == "roi_pool") return Pool(step, x, rois);
  if (step.name == "roi_align") return Align(step, x, rois);
  if (step.name == "resize") return Scale(step, x);
  return Activate(step, std::move(x));
}

// Whether `selection` ranks by the input of `before`, the step before it.
bool RanksByLogits(const Step& before, const Step& selection, std::span<const int64_t> shape) {
  const auto axis = [&](const Step& step) { return Lines(shape, step.Integer("axis", -1)).axis; };
  return before.name == "sigmoid" || (IsSoftmax(before) && axis(before) == axis(selection));
}

Selection Select(const Step& step, const Bounded& keys) {
  const TopK top_k = TopKOf(step);
  std::vector<int64_t> shape = top_k.OutputShape(keys.shape);
  if (step.name == "argmax") {
    shape.erase(shape.begin() + static_cast<ptrdiff_t>(Lines(shape, top_k.axis).axis));
  }
  return {top_k, keys, std::move(shape), step.Text("index_dtype", "INT64")};
}

}  // namespace

bool HasReference(const Step& step) {
  return IsSoftmax(step) || IsSelection(step) ||
         step.IsOneOf({"roi_pool", "roi_align", "resize"}) || FindActivation(step.name) != nullptr;
}

Evaluation Evaluate(const std::vector<Step>& chain, Bounded x, std::span<const float> rois) {
  std::optional<Selection> selection;
  bool by_logits = false;  // Whether the step at hand has had its keys taken already.
  for (size_t i = 0; i < chain.size(); ++i) {
    if (IsSelection(chain[i]) && !by_logits) selection = Select(chain[i], x);
    by_logits = i + 1 < chain.size() && IsSelection(chain[i + 1]) &&
                RanksByLogits(chain[i], chain[i + 1], x.shape);
    if (by_logits) selection = Select(chain[i + 1], x);
    x = Apply(chain[i], std::move(x), rois);
  }
  return {std::move(x), std::move(selection)};
}

}  // namespace opserve::reference
