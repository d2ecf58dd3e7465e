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
  kSelect,
  kMerge,
  kSelectMerged,
  kRankTiles,
  kRoiPool,
  kFloatTiles,
  kRoiAlign,
  kResizeArgmax,
  kCandidates,
  kSuppress,
};

// Everything that a kernel is compiled for. No shape or attribute value is part of it.
struct Program {
  Kernel kernel = Kernel::kElementwise;
  DataType x = DataType::kFp32;
  DataType y = DataType::kFp32;
  std::vector<const Activation*> before;
  std::vector<const Activation*> after;
  uint8_t index_bits = 0;
  bool columns = false;  // For lines.
  uint8_t pass = 0;      // For lines: kWholeLines or the like.
  Selection::Values values = Selection::Values::kNone;

  // For messages, such as "sigmoid (FP16 to FP16)".
  std::string Name() const;

  // The whole text. `group_size` is 64, 128 or 256. A fragment shader can only be kElementwise or
  // kLookup.
  std::string Source(Language language, int group_size) const;

  bool operator==(const Program&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Program& p) {
    return Hash::combine(std::move(hash), p.kernel, p.x, p.y, p.before, p.after, p.index_bits,
                         p.columns, p.pass, p.values);
  }
};

}  // namespace opserve::kernels::gpu
