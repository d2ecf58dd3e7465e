#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/arithmetic.h"
#include "kernels/gpu/recipe.h"

namespace opserve::kernels::gpu {

// Eight words side by side fill a 32-byte memory transaction.
inline constexpr int64_t kLanesInATransaction = 8;

// Writes the recipe of one stage. The operations are spread over the *_recipes.cc files.
class Planner {
 public:
  Planner(const Stage& stage, const Capacity& capacity, Recipe& recipe);

  void operator()(const Elementwise& op);
  void operator()(const Lookup& op);
  void operator()(const Softmax& op);
  void operator()(const FixedPointSoftmax& op);
  void operator()(const Selection& op);
  void operator()(const Pooling& op);
  void operator()(const ResizeArgmax& op);
  void operator()(const Suppression& op);

 private:
  // The hooks that a kernel uses. It is built for nothing else of the stage.
  enum Hooks : uint8_t { kNoHooks, kLoads, kStores, kBoth };
  Program ProgramFor(Kernel kernel, Hooks hooks) const;
  Program ProgramFor(Kernel kernel, const Selection& op) const;

  void AddGroups(Program program, int64_t groups, const AnyRecord& record) {
    recipe_.passes.push_back({std::move(program), groups, record});
  }

  // A pass with a lane for each of `items`.
  void AddPass(Program program, int64_t items, const AnyRecord& record) {
    AddGroups(std::move(program), DivideUp(items, group_size_), record);
  }

  // Adds to the scratch. Returns the first new slot.
  int TakeSlots(int64_t slots);

  void AddSoftmax(Kernel kernel, const Lines& lines, float beta);
  bool TryLoneSoftmax(const Softmax& op);
  void AddSelectBest(const Selection& op);
  bool TrySelectFew(const Selection& op);
  void AddSelectMany(const Selection& op);
  void AddTranspose(const Lines& lines, LineRecord& reader);
  void AddResize(const Pooling& op);
  RoiRecord AddBinTables(const Pooling& op);

  // Sorted runs of entries, in scratch.
  struct Runs {
    int64_t count;  // For each line.
    int64_t length;
    int64_t slot = 0;
  };

  // Merges each line's runs, which start the scratch, into one of at most `keep` entries.
  Runs AddMerges(int64_t lines, Runs runs, int64_t keep, float beta);

  const Stage& stage_;
  Capacity capacity_;
  int64_t group_size_;  // For all kernels but those that gain from the largest.
  Recipe& recipe_;
};

inline int Narrow(int64_t value) { return static_cast<int>(value); }

inline int64_t PowerOfTwoFrom(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
}

inline int64_t PowerOfTwoUpTo(int64_t value) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(value)));
}

inline int Log2(int64_t power_of_two) {
  return std::countr_zero(static_cast<uint64_t>(power_of_two));
}

}  // namespace opserve::kernels::gpu
