#include "engine/boxes.h"

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cmath>
#include <type_traits>

#include "engine/status.h"
#include "kernels/cpu/convert.h"

namespace opserve {
namespace {

constexpr int64_t kColumns = 5;

// Calls `read` with a span of the tensor's numbers.
template <typename Read>
absl::Status WithNumbers(const Tensor& tensor, const Read& read) {
  const std::byte* data = tensor.bytes().data();
  const int64_t count = tensor.info().elements();
  const auto as = [&]<typename T>(T) {
    return read(std::span(reinterpret_cast<const T*>(data), count));
  };
  switch (tensor.info().type) {
    case DataType::kUint8:
      return as(uint8_t{});
    case DataType::kUint16:
      return as(uint16_t{});
    case DataType::kUint32:
      return as(uint32_t{});
    case DataType::kUint64:
      return as(uint64_t{});
    case DataType::kInt8:
      return as(int8_t{});
    case DataType::kInt16:
      return as(int16_t{});
    case DataType::kInt32:
      return as(int32_t{});
    case DataType::kInt64:
      return as(int64_t{});
    case DataType::kFp32:
      return as(float{});
    case DataType::kFp64:
      return as(double{});
    default:
      std::vector<float> decoded(count);
      kernels::cpu::Decode({{tensor.info().type}, data}, {0, count}, decoded.data());
      return read(std::span<const float>(decoded));
  }
}

// Calls `use` with each row's index and its numbers, unless there is a NaN.
template <size_t kCount, typename Use>
absl::Status ForEachRow(const Tensor& tensor, const Use& use) {
  return WithNumbers(tensor, [&](auto numbers) -> absl::Status {
    for (size_t index = 0; index < numbers.size() / kCount; ++index) {
      std::array<float, kCount> row;
      bool nan = false;
      for (size_t i = 0; i < kCount; ++i) {
        row[i] = static_cast<float>(numbers[index * kCount + i]);
        nan |= std::isnan(row[i]);
      }
      if (nan) return Invalid("input '{}' has a NaN, for box {}", tensor.info().name, index);
      use(index, row);
    }
    return absl::OkStatus();
  });
}

// Numbers the classes from 0, in the order that they come.
template <typename T>
void Label(std::span<const T> classes, std::vector<kernels::Candidate>& candidates) {
  constexpr int32_t kNone = -1;
  std::array<int32_t, 256> small;
  small.fill(kNone);
  absl::flat_hash_map<T, int32_t> others;
  int32_t count = 0;
  for (size_t i = 0; i < classes.size(); ++i) {
    const auto code = static_cast<uint64_t>(classes[i]);
    int32_t& label =
        code < small.size() ? small[code] : others.try_emplace(classes[i], kNone).first->second;
    if (label == kNone) label = count++;
    candidates[i].label = label;
  }
}

template <typename T>
absl::Status ReadRows(std::span<const T> numbers, const kernels::Pooling& op,
                      std::vector<kernels::Box>& boxes) {
  const bool image_first = op.rule != kernels::BinRule::kArm;
  const auto images = static_cast<double>(op.images);
  const float scale = op.spatial_scale;
  for (int64_t index = 0; kernels::Box & box : boxes) {
    const T* row = &numbers[index * kColumns];
    const auto image = static_cast<double>(row[image_first ? 0 : 4]);
    if (!(image >= 0 && image < images && image == static_cast<int32_t>(image))) {
      return Invalid(
          "row {} of input 'rois' has the batch index {} (its {} column); expected a whole number "
          "from 0 and below {}, the number of images in 'x'",
          index, image, image_first ? "first" : "last", op.images);
    }
    box.image = static_cast<int32_t>(image);
    for (size_t i = 0; i < 4; ++i) {
      const auto given = static_cast<double>(row[image_first ? i + 1 : i]);
      const auto coordinate = static_cast<float>(given);
      if (!(std::abs(coordinate * scale) <= kernels::kMaxCoordinate)) {
        return Invalid(
            "row {} of input 'rois' has the coordinate {}; expected a finite number, within 2^30 "
            "once scaled",
            index, given);
      }
      box.coordinates[i] = coordinate;
    }
    ++index;
  }
  return absl::OkStatus();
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
  std::vector<kernels::Box> boxes(op.boxes);
  RETURN_IF_ERROR(WithNumbers(rois, [&](auto numbers) { return ReadRows(numbers, op, boxes); }));
  return boxes;
}

absl::StatusOr<std::vector<kernels::Candidate>> ReadCandidates(std::span<const Tensor> inputs,
                                                               BoxFormat format) {
  std::vector<kernels::Candidate> candidates(inputs[1].info().elements());
  RETURN_IF_ERROR(ForEachRow<4>(inputs[0], [&](size_t index, std::array<float, 4> row) {
    const auto [x, y, third, fourth] = row;
    if (format == BoxFormat::kCorners) {
      candidates[index] = {x, y, third, fourth};
    } else if (format == BoxFormat::kCornerAndSize) {
      candidates[index] = {x, y, x + third, y + fourth};
    } else {
      candidates[index] = kernels::Candidate::FromCentre(x, y, third, fourth, 0, 0);
    }
  }));
  RETURN_IF_ERROR(ForEachRow<1>(inputs[1], [&](size_t index, std::array<float, 1> row) {
    candidates[index].score = row[0];
  }));
  if (inputs.size() > 2) {
    RETURN_IF_ERROR(WithNumbers(inputs[2], [&]<typename T>(std::span<const T> classes) {
      if constexpr (std::is_integral_v<T>) Label(classes, candidates);
      return absl::OkStatus();
    }));
  }
  return candidates;
}

}  // namespace opserve
