// The boxes that suppression has kept so far. Every operation of an overlap must be rounded, so
// this is not for files in which the compiler may fuse them.
#if defined(OPSERVE_KERNELS_CPU_KEPT_BOXES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_KEPT_BOXES_INL_H
#undef OPSERVE_KERNELS_CPU_KEPT_BOXES_INL_H
#else
#define OPSERVE_KERNELS_CPU_KEPT_BOXES_INL_H
#endif

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "kernels/cpu/real-inl.h"
#include "kernels/stage.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

// Tests a box against many at a time.
class BoxList {
 public:
  HWY_INLINE bool Overlaps(const Candidate& box, float area, float threshold) const {
    for (const Block& block : blocks_) {
      Condition any = hn::FirstN(kFloats, 0);
      for (int64_t i = 0; i < kBlock; i += kLanes) {
        const Real width = Min(Load(block.x2 + i), box.x2) - Max(Load(block.x1 + i), box.x1);
        const Real height = Min(Load(block.y2 + i), box.y2) - Max(Load(block.y1 + i), box.y1);
        const Real shared = Max(width, 0.0f) * Max(height, 0.0f);
        const auto same = hn::Eq(hn::Load(kInts, block.label + i), hn::Set(kInts, box.label));
        any = hn::Or(any, hn::And(shared / (Load(block.area + i) + area - shared) > threshold,
                                  hn::RebindMask(kFloats, same)));
      }
      if (!hn::AllFalse(kFloats, any)) return true;
    }
    return false;
  }

  HWY_INLINE void Add(const Candidate& box, float area) {
    const int64_t place = count_++ % kBlock;
    Block& block = place == 0 ? blocks_.emplace_back() : blocks_.back();
    block.x1[place] = box.x1;
    block.y1[place] = box.y1;
    block.x2[place] = box.x2;
    block.y2[place] = box.y2;
    block.area[place] = area;
    block.label[place] = box.label;
  }

 private:
  static constexpr int64_t kBlock = 2 * kLanes;

  // An unused place is a box of no size, which overlaps nothing.
  struct alignas(kLanes * sizeof(float)) Block {
    float x1[kBlock], y1[kBlock], x2[kBlock], y2[kBlock], area[kBlock];
    int32_t label[kBlock];
  };

  int64_t count_ = 0;
  std::vector<Block> blocks_;
};

// Two boxes overlap by more than t only if their sides do, and then the centre of one side is
// within (1 - t) / 2t lengths of the other's. So a box is listed in the cells of a grid that it can
// reach, and a candidate meets only the list at its centre. Boxes that reach far would fill every
// list, so the grid has a budget, and the boxes past it are on one list that all candidates meet.
class KeptBoxes {
 public:
  KeptBoxes(const Suppression& op, std::span<const Candidate> boxes)
      : agnostic_(op.class_agnostic), threshold_(op.FloatThreshold()) {
    constexpr double kBoxesPerCell = 32;
    const int64_t kept = std::min(op.capacity, std::ssize(boxes));
    const double most = std::min(std::sqrt(static_cast<double>(kept) / kBoxesPerCell), 16.0);
    if (threshold_ >= 0.1f && most >= 4) {
      const double t = 0.999 * threshold_;  // With room for the rounding of an overlap.
      across_ = Axis(boxes, &Candidate::x1, &Candidate::x2, (1 - t) / (2 * t), most);
      down_ = Axis(boxes, &Candidate::y1, &Candidate::y2, (1 - t) / (2 * t), most);
    }
    lists_.resize(across_.cells * down_.cells);
    spare_places_ = (1 << 16) + 12 * kept;  // A typical box takes nine.
  }

  // Keeps the box unless one that is kept overlaps it too much.
  HWY_INLINE bool Offer(Candidate box) {
    if (!(box.x2 > box.x1 && box.y2 > box.y1)) return true;  // It overlaps nothing.
    if (agnostic_) box.label = 0;
    const float area = (box.x2 - box.x1) * (box.y2 - box.y1);
    const int64_t cell =
        down_.CellAt(box.y1, box.y2, 0) * across_.cells + across_.CellAt(box.x1, box.x2, 0);
    if (lists_[cell].Overlaps(box, area, threshold_)) return false;
    if (HWY_UNLIKELY(spare_places_ <= 0)) return OfferToOverflow(box, area);

    // Near the subnormals, an overlap's rounding has no such bound.
    const double reach = area < 1e-30f ? 1e300 : 1;
    const int64_t left = across_.CellAt(box.x1, box.x2, -reach);
    const int64_t right = across_.CellAt(box.x1, box.x2, reach);
    const int64_t top = down_.CellAt(box.y1, box.y2, -reach);
    const int64_t bottom = down_.CellAt(box.y1, box.y2, reach);
    spare_places_ -= (bottom - top + 1) * (right - left + 1);
    for (int64_t row = top; row <= bottom; ++row) {
      for (int64_t column = left; column <= right; ++column) {
        lists_[row * across_.cells + column].Add(box, area);
      }
    }
    return true;
  }

 private:
  HWY_NOINLINE bool OfferToOverflow(Candidate box, float area) {
    if (overflow_.Overlaps(box, area, threshold_)) return false;
    overflow_.Add(box, area);
    return true;
  }

  struct Axis {
    Axis() = default;

    // Cells are about as wide as the mean reach. Only speed hangs on it, so a sample will do.
    Axis(std::span<const Candidate> boxes, float Candidate::*low, float Candidate::*high,
         double reach_in_lengths, double most)
        : origin(HUGE_VAL), reach(reach_in_lengths) {
      constexpr size_t kSample = 128;
      double last = -HUGE_VAL;
      double lengths = 0;
      for (size_t i = 0; i < kSample; ++i) {
        const Candidate& box = boxes[i * boxes.size() / kSample];
        const double centre = (double{box.*low} + box.*high) / 2;
        origin = std::min(origin, centre);
        last = std::max(last, centre);
        lengths += std::abs(double{box.*high} - box.*low);
      }
      const double wanted = (last - origin) / (reach * lengths / kSample);
      if (wanted >= 2) cells = static_cast<int64_t>(std::min(wanted, most));
      scale = cells > 1 ? static_cast<double>(cells) / (last - origin) : 0;
    }

    // Of the point that is so many reaches from a side's centre.
    HWY_INLINE int64_t CellAt(double low, double high, double reaches) const {
      const double at = ((low + high) / 2 + reaches * reach * (high - low) - origin) * scale;
      return static_cast<int64_t>(std::min(std::max(0.0, at), static_cast<double>(cells - 1)));
    }

    double origin = 0;
    double scale = 0;
    double reach = 0;
    int64_t cells = 1;
  };

  bool agnostic_;
  float threshold_;
  Axis across_;
  Axis down_;
  std::vector<BoxList> lists_;
  int64_t spare_places_ = 0;
  BoxList overflow_;
};

}  // namespace
}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
