// nms and detect. A unit is an image. Candidates are taken best first, and each is tested against
// those kept so far, many at a time.
#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/suppression.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/scalar-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

using Head = Suppression::Source;

// [field][anchor]: the anchors are the lanes.
void ReadYoloV8(const Suppression& op, const Source& x, int64_t first,
                std::vector<Candidate>& found) {
  constexpr int64_t kTile = 1024;
  float fields[5][kTile];
  for (int64_t start = 0; start < op.anchors; start += kTile) {
    const int64_t count = std::min(kTile, op.anchors - start);
    int32_t peaks[kTile];
    int32_t labels[kTile] = {};
    std::fill_n(peaks, kTile, kNoRank);
    for (int32_t label = 0; label < op.classes; ++label) {
      const float* scores = Read(x, first + (4 + label) * op.anchors + start, count, fields[4]);
      for (int64_t i = 0; i < count; ++i) {
        const int32_t rank = SelectionRank(scores[i], 0);
        labels[i] = rank > peaks[i] ? label : labels[i];
        peaks[i] = std::max(peaks[i], rank);
      }
    }
    Decode(x, {first + start, count, 4, op.anchors, kTile}, fields[0]);
    for (int64_t i = 0; i < count; ++i) {
      const float score = RealOfSelectionRank(peaks[i]);
      const auto has_nan = [&](const float* field) { return IsNan(field[i]); };
      if (!IsNan(score) && op.Passes(score) && std::none_of(fields, fields + 4, has_nan)) {
        found.push_back(Candidate::FromCentre(fields[0][i], fields[1][i], fields[2][i],
                                              fields[3][i], score, labels[i]));
      }
    }
  }
}

// [anchor][field]: the classes are the lanes.
void ReadYoloV5(const Suppression& op, const Source& x, int64_t first,
                std::vector<Candidate>& found) {
  std::vector<float> tile(op.fields());
  for (int64_t anchor = 0; anchor < op.anchors; ++anchor) {
    const float* row = Read(x, first + anchor * op.fields(), op.fields(), tile.data());
    const auto rank_of = [row](int64_t label)
                             HWY_ATTR { return SelectionRank(row[5 + label] * row[4], 0); };
    int32_t peak = kNoRank;
    for (int64_t label = 0; label < op.classes; ++label) peak = std::max(peak, rank_of(label));
    const float score = RealOfSelectionRank(peak);
    if (IsNan(score) || !op.Passes(score) ||
        std::any_of(row, row + 4, [](float v) { return std::isnan(v); }))
      continue;
    int32_t label = 0;
    while (rank_of(label) != peak) ++label;
    found.push_back(Candidate::FromCentre(row[0], row[1], row[2], row[3], score, label));
  }
}

// The boxes kept so far, field by field in blocks.
class Kept {
 public:
  explicit Kept(const Suppression& op)
      : agnostic_(op.class_agnostic), threshold_(op.FloatThreshold()) {}

  // Keeps the box unless one that is kept overlaps it too much.
  bool Offer(const Candidate& box) {
    const float area = (box.x2 - box.x1) * (box.y2 - box.y1);
    const int32_t label = agnostic_ ? 0 : box.label;
    const float threshold = threshold_;
    for (const Block& block : blocks_) {
      int hits = 0;
      for (int i = 0; i < kBlock; ++i) {
        const float width = Max(Min(block.x2[i], box.x2) - Max(block.x1[i], box.x1), 0);
        const float height = Max(Min(block.y2[i], box.y2) - Max(block.y1[i], box.y1), 0);
        const float shared = width * height;
        const bool overlaps = shared / (block.area[i] + area - shared) > threshold;
        hits |= static_cast<int>(overlaps) & static_cast<int>(block.label[i] == label);
      }
      if (hits != 0) return false;
    }
    const int64_t place = count_++ % kBlock;
    Block& block = place == 0 ? blocks_.emplace_back() : blocks_.back();
    block.x1[place] = box.x1;
    block.y1[place] = box.y1;
    block.x2[place] = box.x2;
    block.y2[place] = box.y2;
    block.area[place] = area;
    block.label[place] = label;
    return true;
  }

 private:
  static constexpr int kBlock = 64;

  // An unused place is a box of no size, which overlaps nothing.
  struct Block {
    std::array<float, kBlock> x1, y1, x2, y2, area;
    std::array<int32_t, kBlock> label;
  };

  bool agnostic_;
  float threshold_;
  int64_t count_ = 0;
  std::vector<Block> blocks_;
};

std::vector<int64_t> Suppress(const Suppression& op, std::span<const Candidate> boxes) {
  std::vector<uint64_t> order;  // Falling rank, then rising index.
  for (size_t i = 0; i < boxes.size(); ++i) {
    if (!op.Passes(boxes[i].score)) continue;
    order.push_back(uint64_t{ToUint(SelectionRank(boxes[i].score, 0)) ^ 0x7fffffffU} << 32 | i);
  }
  std::ranges::sort(order);

  Kept kept(op);
  std::vector<int64_t> indices;
  for (auto next = order.begin(); next != order.end() && std::ssize(indices) < op.capacity;
       ++next) {
    const auto index = static_cast<uint32_t>(*next);
    if (kept.Offer(boxes[index])) indices.push_back(index);
  }
  return indices;
}

}  // namespace

void RunSuppression(const Suppression& op, const Operands& operands, Units units) {
  if (op.source == Head::kCandidates) {
    std::vector<int64_t> indices = Suppress(op, *op.candidates);
    if (std::ssize(indices) < op.capacity) indices.push_back(-1);
    return StoreIndices(indices.data(), std::ssize(indices), 0, 1, operands.indices);
  }

  for (int64_t image = units.begin; image < units.end; ++image) {
    std::vector<Candidate> boxes;
    (op.source == Head::kYoloV5 ? ReadYoloV5 : ReadYoloV8)(op, operands.x,
                                                           image * op.anchors * op.fields(), boxes);
    const std::vector<int64_t> indices = Suppress(op, boxes);
    float* row =
        reinterpret_cast<float*>(operands.y.data) + image * op.capacity * Suppression::kRowLength;
    for (const int64_t index : indices) {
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
