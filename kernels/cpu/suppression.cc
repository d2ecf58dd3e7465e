// nms and detect. A unit is an image. Candidates are taken best first, and each is tested against
// those kept so far, many at a time.
#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/suppression.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/kept_boxes-inl.h"
#include "kernels/cpu/leaders-inl.h"
#include "kernels/cpu/ranking-inl.h"
#include "kernels/cpu/scalar-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

using Head = Suppression::Source;

// Adds an anchor, unless it has a NaN or too low a score. Its box is in four fields, `pitch` apart.
HWY_INLINE void Propose(const Suppression& op, View box, float score, int32_t label,
                        std::vector<Candidate>& found) {
  const std::array fields = {box.data[0], box.data[box.pitch], box.data[2 * box.pitch],
                             box.data[3 * box.pitch], score};
  if (op.Passes(score) && std::ranges::none_of(fields, [](float v) { return std::isnan(v); })) {
    found.push_back(
        Candidate::FromCentre(fields[0], fields[1], fields[2], fields[3], score, label));
  }
}

// Nothing that is at most this passes.
float ScoreFloor(const Suppression& op) { return op.score_threshold.value_or(kNan); }

// [field][anchor]: the anchors are the lanes.
void ReadYoloV8(const Suppression& op, Viewer& view, int64_t first, std::vector<Candidate>& found) {
  constexpr int64_t kAnchors = 1024;
  constexpr int64_t kClasses = 8;  // Few streams at a time suit the prefetchers.
  Leaders best(1);
  for (int64_t start = 0; start < op.anchors; start += kAnchors) {
    const int64_t count = std::min(kAnchors, op.anchors - start);
    best.Start(count);
    for (int64_t label = 0; label < op.classes; label += kClasses) {
      const int64_t rows = std::min(kClasses, op.classes - label);
      best.Offer(view(first + (4 + label) * op.anchors + start, count, rows, op.anchors), rows);
    }
    int32_t passed[kAnchors + kLanes];
    int32_t* end = passed;
    for (int64_t i = 0; i < count; i += kLanes) {
      const Packer hits(
          hn::RebindMask(kInts, hn::AndNot(Load(best.values() + i) <= ScoreFloor(op),
                                           hn::FirstN(kFloats, std::min(kLanes, count - i)))));
      hn::StoreU(hits(hn::Iota(kInts, i)), kInts, end);
      end += hits.count();
    }
    const View boxes = view(first + start, count, 4, op.anchors);
    for (const int32_t i : std::span(passed, end)) {
      Propose(op, {boxes.data + i, boxes.pitch}, best.values()[i], best.positions()[i], found);
    }
  }
}

// [anchor][field]: the classes are the lanes.
void ReadYoloV5(const Suppression& op, Viewer& view, int64_t first, std::vector<Candidate>& found) {
  const int64_t fields = op.fields();
  const int64_t whole = (op.classes - 1) / kLanes * kLanes;
  const int64_t step = DivideUp<int64_t>(4096, fields);
  const Real floor = ScoreFloor(op);
  const Condition last = hn::FirstN(kFloats, op.classes - whole);
  for (int64_t start = 0; start < op.anchors; start += step) {
    const int64_t size = std::min(step, op.anchors - start) * fields;
    const float* row = view(first + start * fields, size).data;
    for (const float* const end = row + size; row != end; row += fields) {
      const auto scores = [&](int64_t label) HWY_ATTR { return Load(row + 5 + label) * row[4]; };
      const Real tail = Where(last, scores(whole), -kInfinity);
      Real peak = tail;
      for (int64_t i = 0; i < whole; i += kLanes) peak = Larger(scores(i).lanes, peak.lanes);
      if (hn::AllTrue(kFloats, peak <= floor)) continue;

      const float score = MaxOfLanes(peak);
      int64_t label = 0;
      bool nan = false;
      for (int64_t i = whole; i >= 0; i -= kLanes) {
        const Real some = i == whole ? tail : scores(i);
        const intptr_t lane = hn::FindFirstTrue(kFloats, some == score);
        label = lane < 0 ? label : i + lane;
        nan |= !hn::AllFalse(kFloats, IsNan(some));
      }
      if (!nan) Propose(op, {row, 1}, score, static_cast<int32_t>(label), found);
    }
  }
}

// The indices of the boxes that are kept.
std::vector<int32_t> Suppress(const Suppression& op, std::span<const Candidate> boxes) {
  Ranking ranking(std::ssize(boxes));
  int64_t count = 0;
  for (int32_t index = 0; const Candidate& box : boxes) {
    ranking.ranks()[count] = SelectionRank(box.score, 0);
    ranking.positions()[count] = index++;
    count += op.Passes(box.score) ? 1 : 0;
  }

  KeptBoxes kept(op, boxes);
  std::vector<int32_t> indices;
  indices.reserve(std::min(count, op.capacity) + 1);
  for (int64_t next = 0, sorted = 0; next < count && std::ssize(indices) < op.capacity; ++next) {
    if (next == sorted) {  // The results may be complete long before the end.
      sorted = std::min(count, 4 * std::max(sorted, op.capacity));
      ranking.Sort(count, next, sorted);
    }
    const int32_t index = ranking.positions()[next];
    if (kept.Offer(boxes[index])) indices.push_back(index);
  }
  return indices;
}

}  // namespace

void RunSuppression(const Suppression& op, const Operands& operands, Units units) {
  if (op.source == Head::kCandidates) {
    std::vector<int32_t> indices = Suppress(op, *op.candidates);
    if (std::ssize(indices) < op.capacity) indices.push_back(-1);
    return StorePositions(indices.data(), {0, std::ssize(indices)}, operands.indices);
  }

  Viewer view(operands.x, op.images * op.anchors * op.fields());
  std::vector<Candidate> boxes;
  for (int64_t image = units.begin; image < units.end; ++image) {
    boxes.clear();
    (op.source == Head::kYoloV5 ? ReadYoloV5 : ReadYoloV8)(op, view,
                                                           image * op.anchors * op.fields(), boxes);
    const std::vector<int32_t> indices = Suppress(op, boxes);
    float* row =
        reinterpret_cast<float*>(operands.y.data) + image * op.capacity * Suppression::kRowLength;
    for (const int32_t index : indices) {
      const auto& [x1, y1, x2, y2, score, label] = boxes[index];
      row = std::ranges::copy(std::array{static_cast<float>(op.first_image + image), x1, y1, x2, y2,
                                         score, static_cast<float>(label)},
                              row)
                .out;
    }
    if (std::ssize(indices) < op.capacity) *row = -1;
  }
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::kernels::cpu {

HWY_EXPORT(RunSuppression);

int64_t CountUnits(const Suppression& op) { return op.images; }

void Run(const Suppression& op, const Operands& operands, Units units) {
  HWY_DYNAMIC_DISPATCH(RunSuppression)(op, operands, units);
}

}  // namespace opserve::kernels::cpu
#endif
