#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "kernels/activations.h"
#include "kernels/stage.h"
#include "opserve/data_type.h"

namespace opserve::kernels::gpu {

enum class Language : uint8_t { kOpenCl, kGlslCompute, kGlslFragment };

enum class Kernel : uint8_t {
  kElementwise,
  kLookup,
  kSoftmax,
  kLogSoftmax,
  kFixedPointSoftmax,
  kLoneSoftmax,
  kTranspose,
  kSelectBest,
  kSelectFew,
  kSelectMany,
  kMerge,
  kSelectMerged,
  kRankTiles,
  kRoiPool,
  kFloatTiles,
  kRoiAlign,
  kResize,
  kResizeArgmax,
  kCandidates,
  kRivals,
  kSettle,
};

// Everything that a kernel is compiled for. No shape or attribute value is part of it.
struct Program {
  Kernel kernel = Kernel::kElementwise;
  int group_size = 0;
  DataType x = DataType::kFp32;
  DataType y = DataType::kFp32;
  std::vector<const Activation*> before;
  std::vector<const Activation*> after;
  uint8_t index_bits = 0;
  uint8_t lane_quads = 0;  // The most that a lane holds.

  // For lines.
  uint8_t layout = 0;        // kRows or the like.
  uint8_t pass = 0;          // kWholeLines or the like.
  uint8_t fill = 0;          // kLoose or the like.
  bool ranks_codes = false;  // Whether x's integers are in the order of their values.

  // For maps.
  bool tiled = false;
  bool shares_bins = false;
  uint8_t band_rows = 0;

  Selection::Values values = Selection::Values::kNone;

  // For messages, such as "sigmoid (FP16 to FP16)".
  std::string Name() const;

  // Whether it runs faster in 64 registers than in as many as a compiler would like.
  bool wants_few_registers() const {
    return kernel == Kernel::kSelectFew || kernel == Kernel::kSelectMany;
  }

  // The whole text. A fragment shader can only be kElementwise or kLookup.
  std::string Source(Language language) const;

  bool operator==(const Program&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Program& p) {
    return Hash::combine(std::move(hash), p.kernel, p.group_size, p.x, p.y, p.before, p.after,
                         p.index_bits, p.layout, p.pass, p.lane_quads, p.fill, p.ranks_codes,
                         p.tiled, p.shares_bins, p.band_rows, p.values);
  }
};

}  // namespace opserve::kernels::gpu
