#include "engine/backends/pieces.h"

#include <algorithm>
#include <cmath>
#include <variant>

#include "kernels/cpu/kernels.h"
#include "kernels/gpu/recipe.h"
#include "tests/unit/testing.h"

namespace opserve {
namespace {

using enum DataType;
using Bytes = std::vector<std::byte>;

constexpr int kGroupSize = 64;

std::optional<std::vector<Piece>> CutTo(const Job& job, size_t preferred_bytes, size_t max_bytes) {
  return Cut(job.stages[0], {preferred_bytes, max_bytes, {kGroupSize}});
}

Bytes RunOnCpu(const kernels::Stage& stage, const std::byte* x) {
  Bytes y(stage.y_bytes());
  kernels::cpu::Run(stage, {x, y.data()}, {0, kernels::cpu::CountUnits(stage)});
  return y;
}

size_t LargestArena(const Piece& piece) {
  const kernels::gpu::Recipe recipe = kernels::gpu::MakeRecipe(piece.stage, {kGroupSize});
  return std::max({piece.x.bytes() + recipe.table_bytes(), piece.y.bytes(), recipe.scratch_bytes});
}

// The offset of each byte of a region, in the dense order.
std::vector<size_t> OffsetsOf(const Region& region) {
  std::vector<size_t> offsets(region.bytes());
  for (size_t i = 0; i < offsets.size(); ++i) {
    offsets[i] = region.offset + i / region.length * region.pitch + i % region.length;
  }
  return offsets;
}

// The pieces fit `limit`, write each byte of y once, and between them give the job's result.
void ExpectSound(const Job& job, const std::vector<Piece>& pieces, size_t limit) {
  const std::span<const std::byte> x = job.inputs[0].bytes();
  Bytes y(job.output_bytes());
  std::vector<int> writes(y.size());
  for (const Piece& piece : pieces) {
    ASSERT_LE(LargestArena(piece), limit);
    ASSERT_EQ(piece.x.bytes(), piece.stage.x_bytes());
    ASSERT_EQ(piece.y.bytes(), piece.stage.y_bytes());
    ASSERT_LT(OffsetsOf(piece.x).back(), x.size());
    for (const size_t offset : OffsetsOf(piece.y)) ++writes.at(offset);

    Bytes dense(piece.x.bytes());
    piece.x.Gather(x.data(), dense.data());
    piece.y.Scatter(RunOnCpu(piece.stage, dense.data()).data(), y.data());
  }
  EXPECT_EQ(std::ranges::count(writes, 1), std::ssize(writes));

  const Bytes whole = RunOnCpu(job.stages[0], x.data());
  if (!std::holds_alternative<kernels::Softmax>(job.stages[0].operation)) {
    EXPECT_TRUE(y == whole);
    return;
  }
  // A column that is cut out alone becomes a row, which is summed in another order. Each result is
  // within 2e-5 of the truth.
  const auto* got = reinterpret_cast<const float*>(y.data());
  const auto* expected = reinterpret_cast<const float*>(whole.data());
  for (size_t i = 0; i < y.size() / sizeof(float); ++i) {
    ASSERT_NEAR(got[i], expected[i], 4e-5 * std::abs(expected[i])) << "at " << i;
  }
}

// Cuts the job to many limits, from `smallest` until it is one piece.
void ExpectSoundAtEveryLimit(const Job& job, size_t smallest) {
  size_t count = 0;
  for (size_t limit = smallest; count != 1; limit += limit / 2) {
    SCOPED_TRACE(job.chain.key() + ", cut to " + std::to_string(limit));
    const std::optional<std::vector<Piece>> pieces = CutTo(job, limit, limit);
    ASSERT_TRUE(pieces.has_value());
    count = pieces->size();
    ASSERT_GT(count, limit == smallest ? 1 : 0);
    ExpectSound(job, *pieces, limit);
  }
}

// Boxes all over two images of 6 by 7, some of them reaching outside.
Tensor ScatteredBoxes(int count) {
  std::vector<float> boxes;
  for (int i = 0; i < count; ++i) {
    for (const int value : {i % 2, i % 9 - 2, i % 5 - 1, i % 9 + i % 4, i % 5 + i % 7}) {
      boxes.push_back(static_cast<float>(value));
    }
  }
  return Rois(boxes);
}

TEST(Region, GathersAndScattersRuns) {
  const Region region = {.offset = 1, .length = 2, .count = 3, .pitch = 4};
  const std::string_view tensor = "abcdefghijkl";
  std::string dense(region.bytes(), '.');
  region.Gather(reinterpret_cast<const std::byte*>(tensor.data()),
                reinterpret_cast<std::byte*>(dense.data()));
  EXPECT_EQ(dense, "bcfgjk");

  std::string scattered(tensor.size(), '.');
  region.Scatter(reinterpret_cast<const std::byte*>(dense.data()),
                 reinterpret_cast<std::byte*>(scattered.data()));
  EXPECT_EQ(scattered, ".bc..fg..jk.");
}

TEST(Pieces, Activations) {
  ExpectSoundAtEveryLimit(PreparedJob("linear(alpha=3) | relu", {Noise({1001})}), 20);
  ExpectSoundAtEveryLimit(PreparedJob("abs(y_dtype=FP32)", {Noise({7, 143}, kFp16)}), 12);
  ExpectSoundAtEveryLimit(PreparedJob("sigmoid(y_dtype=UINT8)", {Noise({1001})}), 12);
}

TEST(Pieces, ActivationsThroughATable) {
  ExpectSoundAtEveryLimit(PreparedJob("tanh", {Noise({1001}, kUint8)}), 257);
  ExpectSoundAtEveryLimit(PreparedJob("gelu(y_dtype=FP32)", {Noise({1001}, kInt8)}), 1025);
}

TEST(Pieces, SoftmaxOfRows) {
  ExpectSoundAtEveryLimit(PreparedJob("softmax", {Noise({37, 11})}), 44);
  ExpectSoundAtEveryLimit(PreparedJob("softmax(y_dtype=FP32)", {Noise({37, 11}, kBf16)}), 44);
  ExpectSoundAtEveryLimit(PreparedJob("softmax", {Noise({37, 11}, kUint8)}), 1024 + 11);
}

TEST(Pieces, SoftmaxOfColumns) {
  ExpectSoundAtEveryLimit(PreparedJob("softmax(axis=1)", {Noise({5, 11, 13})}), 44);
  ExpectSoundAtEveryLimit(PreparedJob("log_softmax(axis=0)", {Noise({11, 3, 7})}), 44);
  ExpectSoundAtEveryLimit(PreparedJob("softmax(axis=1)", {Noise({5, 11, 13}, kInt8)}), 1024 + 11);
}

TEST(Pieces, RoiPoolInBothLayouts) {
  constexpr size_t kOneChannel = 2 * 6 * 7 * sizeof(float) + 64;  // With the bins of a box.
  for (const auto& [layout, shape] :
       {std::pair{"nchw", Shape{2, 11, 6, 7}}, std::pair{"nhwc", Shape{2, 6, 7, 11}}}) {
    SCOPED_TRACE(layout);
    const std::string pool = std::string("roi_pool(pooled_h=3, pooled_w=4, layout=") + layout;
    for (const int boxes : {1, 53}) {
      ExpectSoundAtEveryLimit(PreparedJob(pool + ")", {Noise(shape), ScatteredBoxes(boxes)}),
                              kOneChannel);
      ExpectSoundAtEveryLimit(
          PreparedJob(pool + ", y_dtype=FP16)", {Noise(shape, kUint8), ScatteredBoxes(boxes)}),
          kOneChannel);
    }
  }
}

TEST(Pieces, ManyImagesOfOneChannel) {
  constexpr size_t kOneImage = 6 * 7 * kernels::gpu::kSlotBytes;
  ExpectSoundAtEveryLimit(
      PreparedJob("roi_pool(pooled_h=3, pooled_w=4)", {Noise({2, 1, 6, 7}), ScatteredBoxes(9)}),
      kOneImage);
}

TEST(Pieces, AMapThatJustFitsIsNotSentAgainForEveryFewBoxes) {
  const Job job = PreparedJob("roi_pool(pooled_h=1, pooled_w=1)",
                              {Noise({1, 32, 30, 30}), Rois(std::vector<float>(5 * 500))});
  const size_t map_bytes = job.stages[0].x_bytes();
  const std::vector<Piece> pieces = CutTo(job, map_bytes + 100, 2 * map_bytes).value();
  size_t uploaded = 0;
  for (const Piece& piece : pieces) uploaded += piece.x.bytes();
  EXPECT_EQ(uploaded, map_bytes);
}

TEST(Pieces, WhatCannotBeCutMayPassThePreferredSize) {
  const Job job = PreparedJob("softmax", {Noise({3, 100})});
  const std::optional<std::vector<Piece>> pieces = CutTo(job, 16, 4000);
  ASSERT_TRUE(pieces.has_value());
  EXPECT_EQ(pieces->size(), 3);
  ExpectSound(job, *pieces, 400);
}

TEST(Pieces, ALineOrAChannelPastTheLimitIsRefused) {
  EXPECT_FALSE(CutTo(PreparedJob("softmax", {Noise({3, 100})}), 16, 399).has_value());
  EXPECT_FALSE(CutTo(PreparedJob("softmax(axis=0)", {Noise({100, 3})}), 16, 399).has_value());

  const auto pool = [](std::string_view model) {
    return PreparedJob(model, {Noise({2, 3, 6, 7}), ScatteredBoxes(5)});
  };
  EXPECT_FALSE(CutTo(pool("roi_pool(pooled_h=1, pooled_w=1)"), 16, 6 * 7 * 4 - 1).has_value());
  EXPECT_FALSE(CutTo(pool("roi_pool(pooled_h=50, pooled_w=50)"), 16, 50 * 50 * 4 - 1).has_value());
}

TEST(Pieces, AnEmptyOutputHasNone) {
  for (const Job& job :
       {PreparedJob("relu", {Noise({0})}), PreparedJob("softmax", {Noise({0, 100})}),
        PreparedJob("roi_pool(pooled_h=1, pooled_w=1)", {Noise({2, 3, 6, 7}), Rois({})})}) {
    EXPECT_THAT(CutTo(job, 1, 1), testing::Optional(testing::IsEmpty()));
  }
}

}  // namespace
}  // namespace opserve
