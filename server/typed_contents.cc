#include "server/typed_contents.h"

#include <absl/algorithm/container.h>

#include <string_view>
#include <type_traits>
#include <utility>

#include "engine/status.h"

namespace opserve {

using inference::InferTensorContents;

int64_t CountValues(const InferTensorContents& contents) {
  return int64_t{contents.bool_contents_size()} + contents.int_contents_size() +
         contents.int64_contents_size() + contents.uint_contents_size() +
         contents.uint64_contents_size() + contents.fp32_contents_size() +
         contents.fp64_contents_size() + contents.bytes_contents_size();
}

namespace {

// A tensor of `Element`s from `values`, the one field of the contents that its type may use.
template <typename Element, typename Value>
absl::StatusOr<Tensor> CopyValues(TensorInfo info, const InferTensorContents& contents,
                                  std::string_view field,
                                  const google::protobuf::RepeatedField<Value>& values) {
  if (CountValues(contents) != values.size()) {
    return Invalid("{} values belong in {}, and in no other field", NameOf(info.type), field);
  }
  if (values.size() != info.elements()) {
    return Invalid("{} has {} values, but shape {} needs {}", field, values.size(),
                   ToString(info.shape), info.elements());
  }
  if constexpr (!std::is_same_v<Element, Value>) {
    const auto outlier = absl::c_find_if_not(values, std::in_range<Element, Value>);
    if (outlier != values.end()) {
      return Invalid("{} at index {} is outside the range of {}", *outlier,
                     outlier - values.begin(), NameOf(info.type));
    }
  }
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(std::move(info)));
  absl::c_copy(values, reinterpret_cast<Element*>(tensor.bytes().data()));
  return tensor;
}

}  // namespace

absl::StatusOr<Tensor> CopyContents(const TensorInfo& info, const InferTensorContents& from) {
  switch (info.type) {
    case DataType::kBool:
      return CopyValues<bool>(info, from, "bool_contents", from.bool_contents());
    case DataType::kUint8:
      return CopyValues<uint8_t>(info, from, "uint_contents", from.uint_contents());
    case DataType::kUint16:
      return CopyValues<uint16_t>(info, from, "uint_contents", from.uint_contents());
    case DataType::kUint32:
      return CopyValues<uint32_t>(info, from, "uint_contents", from.uint_contents());
    case DataType::kUint64:
      return CopyValues<uint64_t>(info, from, "uint64_contents", from.uint64_contents());
    case DataType::kInt8:
      return CopyValues<int8_t>(info, from, "int_contents", from.int_contents());
    case DataType::kInt16:
      return CopyValues<int16_t>(info, from, "int_contents", from.int_contents());
    case DataType::kInt32:
      return CopyValues<int32_t>(info, from, "int_contents", from.int_contents());
    case DataType::kInt64:
      return CopyValues<int64_t>(info, from, "int64_contents", from.int64_contents());
    case DataType::kFp32:
      return CopyValues<float>(info, from, "fp32_contents", from.fp32_contents());
    case DataType::kFp64:
      return CopyValues<double>(info, from, "fp64_contents", from.fp64_contents());
    case DataType::kFp16:
    case DataType::kBf16:
      break;
  }
  if (info.elements() == 0 && CountValues(from) == 0) return Tensor::Allocate(info);
  return Invalid("{} values can be sent only in raw_input_contents", NameOf(info.type));
}

}  // namespace opserve
