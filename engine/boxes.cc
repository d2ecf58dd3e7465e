#include "engine/boxes.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "engine/status.h"
#include "kernels/cpu/convert.h"

namespace opserve {
namespace {

constexpr int64_t kColumns = 5;

template <typename T>
std::vector<double> Widen(const void* data, int64_t count) {
  return {static_cast<const T*>(data), static_cast<const T*>(data) + count};
}

std::vector<double> ReadNumbers(const Tensor& tensor) {
  const std::byte* data = tensor.bytes().data();
  const int64_t count = tensor.info().elements();
  switch (tensor.info().type) {
    case DataType::kUint8:
      return Widen<uint8_t>(data, count);
    case DataType::kUint16:
      return Widen<uint16_t>(data, count);
    case DataType::kUint32:
      return Widen<uint32_t>(data, count);
    case DataType::kUint64:
      return Widen<uint64_t>(data, count);
    case DataType::kInt8:
      return Widen<int8_t>(data, count);
    case DataType::kInt16:
      return Widen<int16_t>(data, count);
    case DataType::kInt32:
      return Widen<int32_t>(data, count);
    case DataType::kInt64:
      return Widen<int64_t>(data, count);
    case DataType::kFp32:
      return Widen<float>(data, count);
    case DataType::kFp64:
      return Widen<double>(data, count);
    default:
      std::vector<float> decoded(count);
      kernels::cpu::Decode({{tensor.info().type}, data}, {0, count}, decoded.data());
      return Widen<float>(decoded.data(), count);
  }
}

absl::StatusOr<std::vector<double>> ReadWithoutNan(const Tensor& tensor, int64_t columns) {
  std::vector<double> numbers = ReadNumbers(tensor);
  const auto nan = std::ranges::find_if(numbers, [](double number) { return std::isnan(number); });
  if (nan == numbers.end()) return numbers;
  return Invalid("input '{}' has a NaN, for box {}", tensor.info().name,
                 (nan - numbers.begin()) / columns);
}

}  // namespace

absl::Status CheckBoxes(const TensorInfo& rois) {
  if (rois.type == DataType::kBool) return Invalid("input 'rois' is BOOL; expected numbers");
  if (rois.shape.size() != 2 || rois.shape[1] != kColumns) {
    return Invalid("input 'rois' has shape {}; expected [K, 5]", ToString(rois.shape));
  }
  if (rois.scale || rois.zero_point) {
    return Invalid("input 'rois' takes no scale or zero point; fold a scale into spatial_scale");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<kernels::Box>> ReadBoxes(const Tensor& rois,
                                                    const kernels::Pooling& op) {
  const bool image_first = op.rule != kernels::BinRule::kArm;
  const std::vector<double> numbers = ReadNumbers(rois);
  std::vector<kernels::Box> boxes(op.boxes);
  for (int64_t index = 0; index < op.boxes; ++index) {
    const std::span row(&numbers[index * kColumns], kColumns);
    const double image = image_first ? row.front() : row.back();
    if (!(image >= 0 && image < static_cast<double>(op.images) && image == std::floor(image))) {
      return Invalid(
          "row {} of input 'rois' has the batch index {} (its {} column); expected a whole number "
          "from 0 and below {}, the number of images in 'x'",
          index, image, image_first ? "first" : "last", op.images);
    }
    boxes[index].image = static_cast<int32_t>(image);
    for (size_t i = 0; i < 4; ++i) {
      const double given = row[image_first ? i + 1 : i];
      const auto coordinate = static_cast<float>(given);
      if (!(std::abs(coordinate * op.spatial_scale) <= kernels::kMaxCoordinate)) {
        return Invalid(
            "row {} of input 'rois' has the coordinate {}; expected a finite number, within 2^30 "
            "once scaled",
            index, given);
      }
      boxes[index].coordinates[i] = coordinate;
    }
  }
  return boxes;
}

absl::StatusOr<std::vector<kernels::Candidate>> ReadCandidates(std::span<const Tensor> inputs,
                                                               BoxFormat format) {
  ASSIGN_OR_RETURN(const std::vector<double> boxes, ReadWithoutNan(inputs[0], 4));
  ASSIGN_OR_RETURN(const std::vector<double> scores, ReadWithoutNan(inputs[1], 1));
  absl::flat_hash_map<std::string_view, int32_t> labels;  // By a class's bytes, whatever its type.
  std::vector<kernels::Candidate> candidates(scores.size());
  for (size_t i = 0; i < scores.size(); ++i) {
    const auto at = [&](size_t field) { return static_cast<float>(boxes[4 * i + field]); };
    kernels::Candidate& box =
        candidates[i] = {at(0), at(1), at(2), at(3), static_cast<float>(scores[i])};
    if (format == BoxFormat::kCornerAndSize) {
      box.x2 += box.x1;
      box.y2 += box.y1;
    } else if (format == BoxFormat::kCentreAndSize) {
      box = kernels::Candidate::FromCentre(at(0), at(1), at(2), at(3), box.score, 0);
    }
    if (inputs.size() > 2) {
      const size_t size = SizeOf(inputs[2].info().type);
      const std::string_view key(reinterpret_cast<const char*>(&inputs[2].bytes()[i * size]), size);
      box.label = labels.try_emplace(key, labels.size()).first->second;
    }
  }
  return candidates;
}

}  // namespace opserve
