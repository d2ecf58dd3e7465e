#include "tests/reference/detection.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace opserve::reference {
namespace {

constexpr int64_t kDefaultDetections = 300;

float Area(const Rectangle& box) { return (box[2] - box[0]) * (box[3] - box[1]); }

// The anchor with the first of its best classes; nothing if it has a NaN.
std::optional<Candidate> ReadAnchor(const HeadLayout& layout, std::span<const float> x,
                                    int64_t image, int64_t anchor) {
  const auto field = [&](int64_t index) { return x[layout.Index(image, anchor, index)]; };
  for (int64_t i = 0; i < layout.fields(); ++i) {
    if (std::isnan(field(i))) return std::nullopt;
  }
  Candidate best = {Corners({field(0), field(1), field(2), field(3)}, BoxFormat::kCxcywh)};
  const float objectness = layout.head == Head::kYolov5 ? field(4) : 1;
  for (int64_t label = 0; label < layout.classes; ++label) {
    const float score = field(layout.first_class() + label) * objectness;
    if (label == 0 || score > best.score) best = {best.box, score, label};
  }
  return best;
}

}  // namespace

Rectangle Corners(const Rectangle& box, BoxFormat format) {
  if (format == BoxFormat::kXyxy) return box;
  const auto [x, y, width, height] = box;
  if (format == BoxFormat::kXywh) return {x, y, x + width, y + height};
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

float Iou(const Rectangle& a, const Rectangle& b) {
  const auto shared_length = [&](int axis) {
    return std::max(0.0F, std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]));
  };
  const float intersection = shared_length(0) * shared_length(1);
  return intersection / (Area(a) + Area(b) - intersection);
}

std::vector<int64_t> Nms::operator()(std::span<const Candidate> candidates) const {
  std::vector<int64_t> order(candidates.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return candidates[a].score > candidates[b].score; });

  std::vector<int64_t> indices;
  std::vector<Candidate> kept;
  for (const int64_t index : order) {
    Candidate next = candidates[index];
    if (std::ssize(kept) == max_output) break;
    if (score_threshold && next.score <= *score_threshold) break;
    next.box = Corners(next.box, box_format);
    const auto suppresses = [&](const Candidate& better) {
      return better.label == next.label && double{Iou(better.box, next.box)} > iou_threshold;
    };
    if (std::any_of(kept.begin(), kept.end(), suppresses)) continue;
    kept.push_back(next);
    indices.push_back(index);
  }
  return indices;
}

std::vector<int64_t> HeadLayout::Shape() const {
  if (head == Head::kYolov5) return {images, anchors, fields()};
  return {images, fields(), anchors};
}

std::vector<Detection> Detect::operator()(const HeadLayout& layout,
                                          std::span<const float> x) const {
  const Nms nms = {iou_threshold, score_threshold, max_output.value_or(kDefaultDetections)};
  std::vector<Detection> detections;
  for (int64_t image = 0; image < layout.images; ++image) {
    std::vector<Candidate> candidates;
    std::vector<int64_t> labels;
    for (int64_t anchor = 0; anchor < layout.anchors; ++anchor) {
      if (const std::optional<Candidate> read = ReadAnchor(layout, x, image, anchor)) {
        candidates.push_back({read->box, read->score, class_agnostic ? 0 : read->label});
        labels.push_back(read->label);
      }
    }
    for (const int64_t index : nms(candidates)) {
      const auto [x1, y1, x2, y2] = candidates[index].box;
      detections.push_back({static_cast<float>(image), x1, y1, x2, y2, candidates[index].score,
                            static_cast<float>(labels[index])});
    }
  }
  return detections;
}

}  // namespace opserve::reference
