// Which kernels a shape gets, and how their cost grows.
#include "kernels/gpu/recipe.h"

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "tests/unit/testing.h"

namespace opserve {
namespace {

using kernels::gpu::Capacity;
using kernels::gpu::Kernel;
using kernels::gpu::Recipe;
using testing::ElementsAre;
using enum Kernel;

constexpr Capacity kLargeGpu = {1024};

// It points into a job that is gone, so its tables are of no use.
Recipe Plan(const std::string& model, std::vector<Tensor> inputs, Capacity capacity = kLargeGpu) {
  return MakeRecipe(PreparedJob(model, std::move(inputs)).stages.front(), capacity);
}

Recipe Plan(const std::string& model, const Shape& shape, Capacity capacity = kLargeGpu) {
  return Plan(model, std::vector{Noise(shape)}, capacity);
}

std::vector<Kernel> KernelsOf(const Recipe& recipe) {
  std::vector<Kernel> kernels;
  for (const Recipe::Pass& pass : recipe.passes) kernels.push_back(pass.program.kernel);
  return kernels;
}

Recipe PlanPooling(int64_t channels, int boxes) {
  std::vector<float> rois;
  for (int i = 0; i < boxes; ++i) rois.insert(rois.end(), {0, 5, 5, 20, 20});
  return Plan("roi_pool(pooled_h=5, pooled_w=4)", {Noise({1, channels, 40, 45}), Rois(rois)});
}

TEST(Recipes, SmallSoftmaxesOfRowsShareOneProgram) {
  const Recipe usual = Plan("softmax", Shape{1, 1000});
  for (const Shape& shape : {Shape{1, 1}, {999, 10}, {3, 8189}, {256, 1000}}) {
    const Recipe recipe = Plan("softmax", shape);
    ASSERT_EQ(recipe.passes.size(), 1);
    EXPECT_TRUE(recipe.passes[0].program == usual.passes[0].program) << ToString(shape);
  }
}

TEST(Recipes, LargeSoftmaxesGetTheirOwn) {
  EXPECT_EQ(Plan("softmax", Shape{32'771, 5}).passes[0].program.layout, kShortRows);
  const Recipe bytes = Plan("softmax", std::vector{Noise({2099, 1000}, DataType::kUint8)});
  EXPECT_EQ(bytes.passes[0].program.lane_quads, 16);
  EXPECT_EQ(bytes.passes[0].program.fill, kTight);
}

TEST(Recipes, GroupsGrowToHoldALineIfTheDeviceAllows) {
  EXPECT_EQ(Plan("softmax", Shape{2, 8193}).passes[0].program.group_size, 512);
  EXPECT_THAT(KernelsOf(Plan("softmax", Shape{2, 32'765})), ElementsAre(kSoftmax));
  EXPECT_THAT(KernelsOf(Plan("softmax", Shape{2, 32'765}, {256})), ElementsAre(kLoneSoftmax));
}

TEST(Recipes, OnlyTheLongestRowsTakeTwoLaunches) {
  EXPECT_THAT(KernelsOf(Plan("softmax", Shape{45, 32'771})), ElementsAre(kLoneSoftmax));
  EXPECT_THAT(KernelsOf(Plan("softmax", Shape{2, 163'837})), ElementsAre(kLoneSoftmax));
  EXPECT_THAT(KernelsOf(Plan("softmax", Shape{2, 170'001})), ElementsAre(kSoftmax, kSoftmax));
}

TEST(Recipes, ManyChunksAreAddedUpOnce) {
  const Recipe recipe = Plan("softmax(axis=0)", Shape{40'001, 5});
  ASSERT_EQ(recipe.passes.size(), 3);
  EXPECT_EQ(recipe.passes[1].program.pass, kLineTotals);
}

TEST(Recipes, SelectionGoesByKAndLength) {
  EXPECT_THAT(KernelsOf(Plan("argmax", Shape{1, 40'001})), ElementsAre(kSelectBest));
  EXPECT_THAT(KernelsOf(Plan("argmax", Shape{2, 210'001})), ElementsAre(kSelectBest, kSelectBest));
  EXPECT_THAT(KernelsOf(Plan("top_k(k=32)", Shape{3, 4096})), ElementsAre(kSelectFew));
  EXPECT_EQ(Plan("top_k(k=50)", Shape{16'401, 128}).passes[0].program.group_size, 32);
  EXPECT_THAT(KernelsOf(Plan("top_k(k=1024)", Shape{2, 9001})), ElementsAre(kSelectMany));
  EXPECT_THAT(KernelsOf(Plan("top_k(k=70)", Shape{1, 70'001})),
              ElementsAre(kSelectMany, kMerge, kSelectMerged));
}

TEST(Recipes, LargeSelectionsReadColumnsSideBySide) {
  const Recipe best = Plan("argmax(axis=1)", Shape{2, 2376, 2049});
  const auto& record = std::get<kernels::gpu::LineRecord>(best.passes[0].record);
  EXPECT_EQ(best.passes[0].program.group_size >> record.team_shift, 32);
  EXPECT_GT(record.trips, 1);
  EXPECT_THAT(KernelsOf(Plan("top_k(k=70, axis=1)", Shape{3, 5001, 141})),
              ElementsAre(kTranspose, kSelectMany));
  EXPECT_THAT(KernelsOf(Plan("top_k(k=70, axis=1)", Shape{3, 5001, 5})), ElementsAre(kSelectMany));
}

TEST(Recipes, SpareLanesShareABin) {
  const auto part_shift = [](const Recipe& recipe) {
    return std::get<kernels::gpu::RoiRecord>(recipe.passes.back().record).part_shift;
  };
  EXPECT_GT(part_shift(PlanPooling(5, 7)), 0);
  EXPECT_EQ(part_shift(PlanPooling(256, 400)), 0);
}

TEST(Recipes, BandsAreAsTallAsTheEnlargementAllows) {
  for (const auto& [height, rows] : {std::pair{9, 8}, {30, 4}, {45, 3}, {70, 2}, {300, 1}}) {
    const Recipe recipe = Plan("resize(height=99, width=301)", Shape{2, 37, height, 21});
    EXPECT_EQ(recipe.passes[0].program.band_rows, rows) << height;
  }
}

TEST(Recipes, AMapIsTiledOnlyForManyBoxes) {
  EXPECT_THAT(KernelsOf(PlanPooling(1024, 2)), ElementsAre(kRoiPool));
  const Recipe many = PlanPooling(70, 400);
  ASSERT_THAT(KernelsOf(many), ElementsAre(kRankTiles, kRoiPool));
  EXPECT_EQ(std::get<kernels::gpu::RoiRecord>(many.passes[1].record).windows, 1);
}

// A merge rounds its runs up to a power of two, so that is what the input grows by.
TEST(Recipes, ScratchGrowsNoFasterThanTheInput) {
  const auto expect_linear = [](const std::string& model, Shape shape) {
    const size_t small = Plan(model, shape).scratch_bytes;
    shape.back() *= 16;
    EXPECT_LE(Plan(model, shape).scratch_bytes, 16 * small) << model;
  };
  expect_linear("softmax", {1, 200'000});
  expect_linear("top_k(k=500)", {1, 100'000});
  expect_linear("top_k(k=1000000)", {1, 16'000});
  expect_linear("detect(head=yolov8, score_threshold=0.5, iou_threshold=0.5)", {1, 5, 2000});
}

}  // namespace
}  // namespace opserve
