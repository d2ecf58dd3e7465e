// Activations of 8-bit input, through their table. A unit is a tile.
#include <algorithm>

#include "kernels/arithmetic.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/lookup.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/tables-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {

template <typename Entry>
void Translate(const Lookup& op, const Operands& operands, int64_t i, int64_t end) {
  const auto* entries = reinterpret_cast<const Entry*>(op.table->data());
  const auto* x = reinterpret_cast<const uint8_t*>(operands.x.data);
  auto* y = reinterpret_cast<Entry*>(operands.y.data);
  if constexpr (sizeof(Entry) == 1) {
    ByteTable table;
    std::copy_n(entries, 256, table.entries);
    for (; i + kByteLanes <= end; i += kByteLanes) {
      hn::StoreU(table[hn::LoadU(kBytes, x + i)], kBytes, y + i);
    }
  } else if constexpr (kLanes >= 16) {  // Narrower vectors lose to scalar loads.
    constexpr hn::Rebind<uint8_t, decltype(kWords)> kIndices;
    constexpr hn::Rebind<Entry, decltype(kWords)> kEntries;
    HWY_ALIGN uint32_t table[256];
    std::copy_n(entries, 256, table);
    for (; i + kLanes <= end; i += kLanes) {
      const Words found = LookUp(table, hn::PromoteTo(kWords, hn::LoadU(kIndices, x + i)));
      if constexpr (sizeof(Entry) == 2)
        hn::StoreU(hn::TruncateTo(kEntries, found), kEntries, y + i);
      if constexpr (sizeof(Entry) == 4) hn::StoreU(found, kEntries, y + i);
    }
  }
  for (; i < end; ++i) y[i] = entries[x[i]];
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
