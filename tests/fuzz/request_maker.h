#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace opserve::fuzz {

// Requests name two regions of one shared-memory object. The second starts further in.
inline constexpr size_t kObjectBytes = 128 << 10;
inline constexpr const char* kWholeRegion = "whole";
inline constexpr const char* kLaterRegion = "later";
inline constexpr size_t kLaterOffset = 4100;

// Reads `choices` as decisions, and makes a serialized ModelInferRequest of them. Any bytes give a
// request that is nearly or wholly valid, for any chain of the catalogue, so most reach a kernel.
// Inputs in shared memory are written to `object`.
std::string MakeRequest(std::span<const uint8_t> choices, std::span<char> object);

}  // namespace opserve::fuzz
