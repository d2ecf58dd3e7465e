#include "engine/boxes.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/status.h"
#include "kernels/cpu/convert.h"

namespace opserve {
namespace {

constexpr int64_t kColumns = 5;
using Row = std::array<double, kColumns>;

template <typename T>
Row Widen(const void* rows, int64_t index) {
  Row row{};
  std::copy_n(static_cast<const T*>(rows) + index * kColumns, kColumns, row.begin());
  return row;
}

Row ReadRow(const Tensor& rois, int64_t index) {
  const std::byte* rows = rois.bytes().data();
  switch (rois.info().type) {
    case DataType::kUint8:
      return Widen<uint8_t>(rows, index);
    case DataType::kUint16:
      return Widen<uint16_t>(rows, index);
    case DataType::kUint32:
      return Widen<uint32_t>(rows, index);
    case DataType::kUint64:
      return Widen<uint64_t>(rows, index);
    case DataType::kInt8:
      return Widen<int8_t>(rows, index);
    case DataType::kInt16:
      return Widen<int16_t>(rows, index);
    case DataType::kInt32:
      return Widen<int32_t>(rows, index);
    case DataType::kInt64:
      return Widen<int64_t>(rows, index);
    case DataType::kFp32:
      return Widen<float>(rows, index);
    case DataType::kFp64:
      return Widen<double>(rows, index);
    default:
      std::array<float, kColumns> decoded{};
      kernels::cpu::Decode({{rois.info().type}, rows}, {index * kColumns, kColumns},
                           decoded.data());
      return Widen<float>(decoded.data(), 0);
  }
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
                                                    const kernels::RoiPool& op) {
  const bool image_first = op.variant == kernels::RoiVariant::kCaffe;
  std::vector<kernels::Box> boxes(op.boxes);
  for (int64_t index = 0; index < op.boxes; ++index) {
    const Row row = ReadRow(rois, index);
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

}  // namespace opserve
