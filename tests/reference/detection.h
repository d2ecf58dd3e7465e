// nms and detect, one pair of boxes at a time, in float32.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace opserve::reference {

enum class BoxFormat : uint8_t { kXyxy, kXywh, kCxcywh };

using Rectangle = std::array<float, 4>;

// As x1, y1, x2, y2.
Rectangle Corners(const Rectangle& box, BoxFormat format);

// Takes corners. Two boxes with no area give NaN, which is above no threshold.
float Iou(const Rectangle& a, const Rectangle& b);

struct Candidate {
  Rectangle box{};
  float score = 0;
  int64_t label = 0;  // Its class.
};

struct Nms {
  double iou_threshold = 0.5;
  std::optional<float> score_threshold;
  std::optional<int64_t> max_output;
  BoxFormat box_format = BoxFormat::kXyxy;

  // The indices of the kept candidates. None may hold a NaN.
  std::vector<int64_t> operator()(std::span<const Candidate> candidates) const;
};

enum class Head : uint8_t { kYolov5, kYolov8 };

// Where a head keeps its numbers. An anchor's fields are cx, cy, w, h, then its objectness if the
// head has one, then a score for each class.
struct HeadLayout {
  Head head = Head::kYolov8;
  int64_t images = 1;
  int64_t classes = 1;
  int64_t anchors = 1;

  int64_t first_class() const { return head == Head::kYolov5 ? 5 : 4; }
  int64_t fields() const { return first_class() + classes; }
  std::vector<int64_t> Shape() const;
  int64_t Index(int64_t image, int64_t anchor, int64_t field) const {
    return head == Head::kYolov5 ? (image * anchors + anchor) * fields() + field
                                 : (image * fields() + field) * anchors + anchor;
  }
};

// Image, x1, y1, x2, y2, score, class.
using Detection = std::array<float, 7>;

struct Detect {
  float score_threshold = 0.25F;
  double iou_threshold = 0.45;
  std::optional<int64_t> max_output;  // Else the default.
  bool class_agnostic = false;

  std::vector<Detection> operator()(const HeadLayout& layout, std::span<const float> x) const;
};

}  // namespace opserve::reference
