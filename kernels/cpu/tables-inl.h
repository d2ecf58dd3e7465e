// Tables of 256 entries, which a whole vector of indices looks up at once.
#if defined(OPSERVE_KERNELS_CPU_TABLES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_TABLES_INL_H
#undef OPSERVE_KERNELS_CPU_TABLES_INL_H
#else
#define OPSERVE_KERNELS_CPU_TABLES_INL_H
#endif

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/cpu/real-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {

inline constexpr hn::ScalableTag<uint8_t> kBytes;
inline constexpr int64_t kByteLanes = hn::MaxLanes(kBytes);
using Bytes = hn::Vec<hn::ScalableTag<uint8_t>>;

struct ByteTable {
  HWY_ALIGN uint8_t entries[256];

  // If fewer than 256, entries from here on are all 0, which saves most targets some shuffles.
  int used = 256;

  HWY_INLINE Bytes operator[](Bytes index) const {
#if HWY_TARGET == HWY_SCALAR
    return hn::Set(kBytes, entries[hn::GetLane(index)]);
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
    const auto half = [&](const uint8_t* from) INLINED {
      return Bytes{_mm512_permutex2var_epi8(hn::Load(kBytes, from).raw, index.raw,
                                            hn::Load(kBytes, from + 64).raw)};
    };
    return hn::IfThenElse(hn::TestBit(index, hn::Set(kBytes, 128)), half(entries + 128),
                          half(entries));
#else
    if (used >= 128) return Among<256>(entries, index);
    if (used >= 64) return Among<128>(entries, hn::Min(index, hn::Set(kBytes, 127)));
    return Among<64>(entries, hn::Min(index, hn::Set(kBytes, 63)));
  }

  // A shuffle picks among 16 entries by the low nibble. Each higher bit picks between two results.
  template <int kCount>
  static HWY_INLINE Bytes Among(const uint8_t* from, Bytes index) {
    if constexpr (kCount == 16) {
      return hn::TableLookupBytes(hn::LoadDup128(kBytes, from),
                                  hn::And(index, hn::Set(kBytes, 15)));
    } else {
      return hn::IfThenElse(hn::TestBit(index, hn::Set(kBytes, kCount / 2)),
                            Among<kCount / 2>(from + kCount / 2, index),
                            Among<kCount / 2>(from, index));
    }
#endif
  }
};

// table[index], for indices below kCount.
template <int kCount = 256>
HWY_INLINE Words LookUp(const uint32_t* table, Words index) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (kCount == 32) {
    return Words{_mm512_permutex2var_epi32(hn::LoadU(kWords, table).raw, index.raw,
                                           hn::LoadU(kWords, table + 16).raw)};
  } else {
    return hn::IfThenElse(hn::TestBit(index, hn::Set(kWords, kCount / 2)),
                          LookUp<kCount / 2>(table + kCount / 2, index),
                          LookUp<kCount / 2>(table, index));
  }
#else
  return hn::GatherIndex(kWords, table, hn::BitCast(kInts, index));
#endif
}

}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
