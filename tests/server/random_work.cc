#include "tests/server/random_work.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "tests/reference/activations.h"
#include "tests/reference/roi_pool.h"
#include "tests/reference/softmax.h"
#include "tests/server/caller.h"

namespace opserve {

inference::ModelInferRequest RandomWork::Item::AsMessage() const {
  Request request;
  request.set_model_name(model);
  for (const Input& input : inputs) AddInput(request, input.name, input.shape, input.values);
  return request;
}

bool RandomWork::Item::IsAnsweredBy(std::span<const float> y) const {
  return std::ranges::equal(expected, y, [](const reference::Expected& right, float got) {
    return reference::ErrorShare(right, got) <= 1;
  });
}

RandomWork::Item RandomWork::Next(int scale) {
  constexpr std::array kKinds = {&RandomWork::Activation, &RandomWork::Softmax, &RandomWork::TopK,
                                 &RandomWork::RoiPool};
  return (this->*kKinds.at(Integer(0, kKinds.size() - 1)))(scale);
}

RandomWork::Input RandomWork::X(std::vector<int64_t> shape) {
  int64_t size = 1;
  for (const int64_t dimension : shape) size *= dimension;
  std::vector<float> values(size);
  for (float& value : values) value = Real(-8, 8);
  return {"x", std::move(shape), std::move(values)};
}

RandomWork::Item RandomWork::Activation(int scale) {
  Item item = {fmt::format("elu(alpha={})", Real(0.5, 2)), {X({Integer(1, 3000 * scale)})}};
  const reference::ActivationChain elu(item.model);
  for (const float x : item.inputs[0].values) item.expected.push_back(elu(x));
  return item;
}

RandomWork::Item RandomWork::Softmax(int scale) {
  const float beta = Real(0.5, 2);
  const int axis = Integer(0, 1);
  Item item = {fmt::format("softmax(axis={}, beta={})", axis, beta),
               {X({Integer(1, 8 * scale), Integer(1, 1200)})}};
  item.expected = reference::Softmax(item.inputs[0].values, item.inputs[0].shape, axis, beta);
  return item;
}

RandomWork::Item RandomWork::TopK(int scale) {
  const int k = Integer(1, 20);
  const int length = Integer(k, 1200);
  Item item = {fmt::format("top_k(k={})", k), {X({Integer(1, 4 * scale), length})}, "values"};
  std::vector<float> x = item.inputs[0].values;
  for (auto row = x.begin(); row != x.end(); row += length) {
    std::partial_sort(row, row + k, row + length, std::greater());
    for (const float best : std::span(row, k)) item.expected.push_back({best, /*tolerance=*/0});
  }
  return item;
}

RandomWork::Item RandomWork::RoiPool(int scale) {
  const reference::RoiPool pool{Integer(1, 7), Integer(1, 7), Real(0.1, 0.5)};
  const Input x = X({2, Integer(1, 9), Integer(4, 20), Integer(4, 20)});
  Input rois = {"rois", {Integer(1, 6 * scale), 5}};
  for (int i = 0; i < rois.shape[0]; ++i) {
    rois.values.insert(rois.values.end(), {static_cast<float>(Integer(0, 1)), Real(-5, 30),
                                           Real(-5, 30), Real(30, 70), Real(30, 70)});
  }
  Item item = {fmt::format("roi_pool(pooled_h={}, pooled_w={}, spatial_scale={})", pool.pooled_h,
                           pool.pooled_w, pool.spatial_scale),
               {x, rois}};
  for (const float y : pool(x.values, x.shape, rois.values))
    item.expected.push_back({y, /*tolerance=*/0});
  return item;
}

}  // namespace opserve
