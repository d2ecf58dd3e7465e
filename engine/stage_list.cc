#include "engine/stage_list.h"

#include <utility>

namespace opserve {

using kernels::Selection;
using kernels::Stage;

void StageList::Add(Bound step) {
  Stage stage = {.operation = std::move(step.operation), .indices = step.indices};
  if (std::holds_alternative<Selection>(stage.operation)) {
    for (Stage& earlier : stages_) earlier.indices.reset();
    AbsorbIntoSelection(stage);
  }
  std::vector<kernels::ActivationStep>& hook =
      stages_.empty() ? stage.before : stages_.back().after;
  hook.insert(hook.end(), waiting_.begin(), waiting_.end());
  waiting_.clear();
  stages_.push_back(std::move(stage));
}

// Sigmoid and softmax keep the order but can round different values alike. So a selection ranks
// what goes into them, and applies them only to what it chose.
void StageList::AbsorbIntoSelection(Stage& stage) {
  auto& selection = std::get<Selection>(stage.operation);
  const bool argmax = selection.values == Selection::Values::kNone;
  for (; !waiting_.empty() && waiting_.back().activation->name == "sigmoid"; waiting_.pop_back()) {
    if (!argmax) stage.after.push_back(waiting_.back());
  }

  if (const auto* softmax = Adjacent<kernels::Softmax>();
      softmax && softmax->lines == selection.lines) {
    if (!argmax) {
      selection.values =
          softmax->log ? Selection::Values::kLogSoftmax : Selection::Values::kSoftmax;
      selection.beta = softmax->beta;
    }
    Replace(stage);
  }

  const auto* resize = Adjacent<kernels::Pooling>();
  if (!argmax || resize == nullptr || resize->rule != kernels::BinRule::kResize) return;
  const int64_t pixels = resize->bins_per_box();
  const kernels::Lines channels = resize->channels_last
                                      ? kernels::Lines{resize->boxes * pixels, resize->channels, 1}
                                      : kernels::Lines{resize->boxes, resize->channels, pixels};
  if (selection.lines == channels) {
    stage.operation = kernels::ResizeArgmax{*resize};
    Replace(stage);
  }
}

void StageList::Replace(Stage& stage) {
  stage.before = std::move(stages_.back().before);
  stages_.pop_back();
}

std::vector<Stage> StageList::Finish(int64_t count, const kernels::Encoding& x,
                                     const kernels::Encoding& y) && {
  if (stages_.empty()) return {{kernels::Elementwise{count, std::move(waiting_)}, x, y}};
  Stage& last = stages_.back();
  last.after.insert(last.after.end(), waiting_.begin(), waiting_.end());
  last.y = y;
  stages_.front().x = x;
  return std::move(stages_);
}

}  // namespace opserve
