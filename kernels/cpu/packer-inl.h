// Compression of vectors.
#if defined(OPSERVE_KERNELS_CPU_PACKER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_KERNELS_CPU_PACKER_INL_H
#undef OPSERVE_KERNELS_CPU_PACKER_INL_H
#else
#define OPSERVE_KERNELS_CPU_PACKER_INL_H
#endif

#include <array>

#include "kernels/cpu/real-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::kernels::cpu::HWY_NAMESPACE {
namespace {

// Moves the lanes that a mask picks to the front of a vector. Highway's Compress is several times
// slower: in older versions GCC builds its table anew for each call, and on Zen 4 and 5 the
// instruction that it uses waits for its destination's old value.
class Packer {
 public:
  template <typename Mask>
  HWY_INLINE explicit Packer(Mask picked) : count_(hn::CountTrue(kInts, picked)) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    const Ints all = hn::Iota(kInts, 0);
    order_ = Ints{_mm512_mask_compress_epi32(all.raw, picked.raw, all.raw)};
#else
    static constexpr auto kOrders = [] {
      std::array<std::array<int32_t, kLanes>, 1 << kLanes> orders = {};
      for (size_t bits = 0; bits < orders.size(); ++bits) {
        for (int lane = 0, place = 0; lane < kLanes; ++lane) {
          if (bits >> lane & 1) orders[bits][place++] = lane;
        }
      }
      return orders;
    }();
    uint8_t bits[8];
    hn::StoreMaskBits(kInts, picked, bits);
    order_ = hn::LoadU(kInts, kOrders[bits[0]].data());
#endif
  }

  int64_t count() const { return count_; }
  HWY_INLINE Ints operator()(Ints v) const {
    return hn::TableLookupLanes(v, hn::IndicesFromVec(kInts, order_));
  }

 private:
  int64_t count_;
  Ints order_;
};

}  // namespace
}  // namespace opserve::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
