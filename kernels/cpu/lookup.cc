// Activations of 8-bit input, through their table. A unit is a tile.
#include <algorithm>
#include <cstring>

#include "kernels/arithmetic.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/lookup.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Translates whole vectors of bytes, and returns how many bytes that was. A shuffle looks up 16
// entries, so the low nibble indexes all 16 rows of the table and the high one picks among them.
int64_t ShuffleBytes([[maybe_unused]] const uint8_t* table, [[maybe_unused]] const uint8_t* x,
                     [[maybe_unused]] uint8_t* y, [[maybe_unused]] int64_t count) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  constexpr hn::ScalableTag<uint8_t> kBytes;
  constexpr int64_t kLanes = hn::MaxLanes(kBytes);
  HWY_ALIGN uint8_t rows[256];
  std::memcpy(rows, table, sizeof(rows));
  for (; i + kLanes <= count; i += kLanes) {
    const auto index = hn::LoadU(kBytes, x + i);
    const auto column = hn::And(index, hn::Set(kBytes, 15));
    hn::Vec<decltype(kBytes)> found[16];
#pragma GCC unroll 16
    for (size_t row = 0; row < 16; ++row) {
      found[row] = hn::TableLookupBytes(hn::LoadDup128(kBytes, rows + 16 * row), column);
    }
#pragma GCC unroll 4
    for (size_t bit = 0; bit < 4; ++bit) {
      const auto odd = hn::TestBit(index, hn::Set(kBytes, 16 << bit));
#pragma GCC unroll 8
      for (size_t row = 0; row < (size_t{8} >> bit); ++row) {
        found[row] = hn::IfThenElse(odd, found[2 * row + 1], found[2 * row]);
      }
    }
    hn::StoreU(found[0], kBytes, y + i);
  }
#endif
  return i;
}

template <typename Entry>
void Translate(const Lookup& op, const Operands& operands, int64_t begin, int64_t end) {
  const auto* table = reinterpret_cast<const Entry*>(op.table->data());
  const auto* x = reinterpret_cast<const uint8_t*>(operands.x.data);
  auto* y = reinterpret_cast<Entry*>(operands.y.data);
  if constexpr (sizeof(Entry) == 1) begin += ShuffleBytes(table, x + begin, y + begin, end - begin);
  for (int64_t i = begin; i < end; ++i) y[i] = table[x[i]];
}

void TranslateRange(const Lookup& op, const Operands& operands, int64_t begin, int64_t end) {
  const size_t entry_size = SizeOf(operands.y.encoding.type);
  if (entry_size == 1) Translate<uint8_t>(op, operands, begin, end);
  if (entry_size == 2) Translate<uint16_t>(op, operands, begin, end);
  if (entry_size == 4) Translate<uint32_t>(op, operands, begin, end);
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::kernels::cpu {

constexpr int64_t kLookupTile = 4096;

HWY_EXPORT(TranslateRange);

int64_t CountUnits(const Lookup& op) { return DivideUp(op.count, kLookupTile); }

void Run(const Lookup& op, const Operands& operands, Units units) {
  const int64_t end = std::min(units.end * kLookupTile, op.count);
  HWY_DYNAMIC_DISPATCH(TranslateRange)(op, operands, units.begin * kLookupTile, end);
}

}  // namespace opserve::kernels::cpu
#endif
