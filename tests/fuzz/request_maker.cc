#include "tests/fuzz/request_maker.h"

#include <fmt/core.h>
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "engine/catalogue.h"
#include "proto/inference.pb.h"

namespace opserve::fuzz {
namespace {

using inference::InferParameter;
using Request = inference::ModelInferRequest;
using Parameters = google::protobuf::Map<std::string, InferParameter>;
using Dims = std::vector<int64_t>;

constexpr size_t kMaxTensorBytes = 96 << 10;
constexpr float kLargest = std::numeric_limits<float>::max();

// Noise from a seed, among which `specials` recur.
struct Pattern {
  uint32_t seed;
  float low;
  float step;
  uint32_t levels;  // Few make ties.
  std::vector<float> specials;
  uint32_t special_period;
};

// Tracing it would take most of the fuzzer's time.
[[clang::no_sanitize("coverage", "address", "undefined")]] void Fill(const Pattern& pattern,
                                                                     DataType type, char* out,
                                                                     size_t count) {
  uint32_t state = pattern.seed;
  const size_t width = SizeOf(type);
  const bool whole = !IsFloat(type);
  for (size_t i = 0; i < count; ++i) {
    const uint32_t noise = (state = state * 1664525 + 1013904223) >> 8;
    float real = pattern.low + pattern.step * static_cast<float>(noise % pattern.levels);
    if (!pattern.specials.empty() && noise % pattern.special_period == 0) {
      real = pattern.specials[i % pattern.specials.size()];
    }
    uint64_t bits = std::bit_cast<uint32_t>(real);
    if (width == 2) bits >>= 16;  // As FP16, these are other numbers of the same kinds.
    if (width == 8) bits = std::bit_cast<uint64_t>(double{real});
    if (whole && std::abs(real) < 0x1p62f) bits = static_cast<int64_t>(real);
    for (size_t byte = 0; byte < width; ++byte) *out++ = static_cast<char>(bits >> 8 * byte);
  }
}

class Maker {
 public:
  Maker(std::span<const uint8_t> choices, std::span<char> object)
      : choices_(choices.data(), choices.size()), object_(object) {}

  std::string Make() && {
    const DataType type = Rarely() ? AnyType() : kValueTypes[Below(kValueTypes.size())];
    const OperatorSpec& first = AddStep(type);
    for (int i = 0; i < 20 && OneIn(3); ++i) AddStep(type);
    first.kind == OperatorKind::kNms ? AddBoxes() : AddX(type);
    if (OneIn(3)) AddOutputs();
    if (OneIn(8)) request_.set_id(Rarely() ? Text() : "id");
    if (Rarely()) request_.set_model_version(Text());
    while (Rarely()) AddOddParameter(*request_.mutable_parameters());
    std::string message = request_.SerializeAsString();
    while (Rarely()) message.replace(Below(message.size() + 1), Below(4), Text());
    return message;
  }

 private:
  // Each choice is the plain one once the bytes have run out.
  size_t Below(size_t limit) { return choices_.ConsumeIntegralInRange<size_t>(0, limit - 1); }
  bool OneIn(size_t count) { return Below(count) == 1; }
  bool Rarely() { return OneIn(128); }
  std::string Text() { return choices_.ConsumeRandomLengthString(24); }
  DataType AnyType() { return static_cast<DataType>(Below(internal::kDataTypes.size())); }

  template <typename T>
  T OneOf(std::initializer_list<T> values) {
    return std::data(values)[Below(values.size())];
  }

  int64_t Length() {
    if (Rarely()) return choices_.ConsumeIntegral<int64_t>() >> Below(64);
    if (OneIn(32)) return 0;
    return 1 + static_cast<int64_t>(Below(OneOf({4, 4, 4, 16, 16, 80, 256, 20000})));
  }

  float Real() {
    if (OneIn(8)) return std::bit_cast<float>(choices_.ConsumeIntegral<uint32_t>());
    if (OneIn(8)) return OneOf({0.f, -0.f, NAN, INFINITY, -INFINITY, kLargest, -kLargest, 0x1p30f});
    return OneOf({1.f, 0.5f, 0.0625f, 0.1f, 2.f, 6.f, 100.f, -1.f, 1e-3f, -20.f});
  }

  std::string ValueFor(const AttributeSpec& spec) {
    using enum AttributeKind;
    if (Rarely()) return Text();
    if (spec.kind == kChoice) return std::string(spec.choices[Below(spec.choices.size())]);
    if (spec.kind == kBool) return OneOf({"false", "true"});
    if (spec.kind == kCount || spec.kind == kLimit) return std::to_string(Length());
    if (spec.kind == kInteger)
      return std::to_string(OneIn(8) ? Length() : OneOf({0, 1, -1, 2, -2}));
    if (spec.kind == kFraction) return fmt::format("{}", static_cast<double>(Below(17)) / 16);
    return fmt::format("{}", spec.kind == kPositive ? std::abs(Real()) : Real());
  }

  // Half are activations, which are most of the catalogue but share their kernels.
  const OperatorSpec& PickOperator() {
    const auto kind = static_cast<OperatorKind>(OneIn(3) ? 0 : Below(10));
    std::vector<const OperatorSpec*> specs;
    for (const OperatorSpec& spec : Catalogue()) {
      if (spec.kind == kind) specs.push_back(&spec);
    }
    return *specs[Below(specs.size())];
  }

  const OperatorSpec& AddStep(DataType x_type) {
    const OperatorSpec& spec = PickOperator();
    std::string list;
    const auto give = [&](const AttributeSpec& attribute) {
      const std::string value = ValueFor(attribute);
      if (OneIn(32)) {
        (*request_.mutable_parameters())[std::string(attribute.name)].set_string_param(value);
      } else {
        list += fmt::format("{}{}={}", list.empty() ? "" : ",", attribute.name, value);
      }
      if (attribute.name == "head") anchors_last_ = value == "yolov8";
    };
    for (const AttributeSpec& attribute : spec.attributes) {
      if (attribute.required ? !Rarely() : OneIn(2)) give(attribute);
    }
    for (const AttributeSpec& attribute : ChainAttributes()) {
      const bool likely =
          attribute.name == "y_dtype" || (attribute.name == "y_scale" && !IsFloat(x_type));
      if (steps_.empty() && likely ? OneIn(3) : Rarely()) give(attribute);
    }
    *request_.mutable_model_name() +=
        fmt::format("{}{}({})", steps_.empty() ? "" : "|", spec.name, list);
    steps_.push_back(&spec);
    return spec;
  }

  bool Has(OperatorKind kind) const {
    return std::ranges::count(steps_, kind, &OperatorSpec::kind) > 0;
  }

  void AddX(DataType type) {
    const bool rois = std::ranges::any_of(steps_, &OperatorSpec::takes_rois);
    const bool detect = Has(OperatorKind::kDetect);
    Dims shape(rois || Has(OperatorKind::kResize) ? 4 : (detect ? 3 : OneOf({2, 1, 3, 0, 5, 8})));
    std::ranges::generate(shape, [this] { return Length(); });
    if (int64_t* row = detect ? &shape[anchors_last_ ? 1 : 2] : nullptr; row && *row < 5) *row += 5;
    Parameters& parameters = *AddInput("x", type, shape).mutable_parameters();
    if (IsFloat(type) == Rarely()) {
      parameters["scale"].set_double_param(std::abs(Real()));
      parameters["zero_point"].set_int64_param(OneIn(8) ? Length() : OneOf({0, 3, 127}));
    }
    if (rois) AddInput("rois", OneIn(4) ? AnyType() : DataType::kFp32, {Length(), 5});
  }

  void AddBoxes() {
    const int64_t count = Length();
    const auto real = [this] { return OneIn(4) ? AnyType() : DataType::kFp32; };
    AddInput("boxes", real(), {count, 4});
    AddInput("scores", real(), {count});
    if (OneIn(2)) AddInput("classes", OneIn(2) ? AnyType() : DataType::kInt64, {count});
  }

  // Halves the longest axis until the tensor is small, and returns its size.
  static size_t Shrink(Dims& shape, DataType type) {
    while (true) {
      auto bytes = static_cast<double>(SizeOf(type));
      for (const int64_t length : shape) bytes *= static_cast<double>(std::max<int64_t>(length, 0));
      if (bytes <= kMaxTensorBytes) return static_cast<size_t>(bytes);
      *std::ranges::max_element(shape) /= 2;
    }
  }

  std::string Elements(DataType type, size_t bytes) {
    Pattern pattern = {static_cast<uint32_t>(Below(256)),
                       OneOf({0.f, -4.f, -128.f}),
                       OneIn(8) ? Real() : OneOf({1.f, 0.03125f, 0.3f}),
                       OneOf({256u, 1u, 2u, 16u, 65536u}),
                       {},
                       OneOf({64u, 1u, 3u, 4096u})};
    while (OneIn(4)) pattern.specials.push_back(Real());
    std::string elements(bytes, '\0');
    Fill(pattern, type, elements.data(), bytes / SizeOf(type));
    return elements;
  }

  Request::InferInputTensor& AddInput(const std::string& name, DataType type, Dims shape) {
    if (Rarely()) shape.resize(Below(11), Length());
    std::string elements = Elements(type, Shrink(shape, type));
    // Image 0 is in range, in either variant's column.
    for (size_t at = 0, width = SizeOf(type),
                zeroed = name == "rois" ? OneOf({1, 1, 17, 16, 0}) : 0;
         zeroed != 0 && at < elements.size(); at += width) {
      if (zeroed >> at / width % 5 & 1) std::memset(&elements[at], 0, width);
    }
    if (Rarely()) elements.resize(Below(64));

    Request::InferInputTensor& input = *request_.add_inputs();
    input.set_name(Rarely() ? Text() : name);
    input.set_datatype(Rarely() ? Text() : std::string(NameOf(type)));
    input.mutable_shape()->Add(shape.begin(), shape.end());
    while (Rarely()) AddOddParameter(*input.mutable_parameters());
    if (OneIn(4)) {
      const size_t start = Share(*input.mutable_parameters(), elements.size());
      if (start < object_.size()) elements.copy(&object_[start], object_.size() - start);
    } else if (OneIn(16) && elements.size() < 1024) {
      AddTypedContents(type, elements.size() / SizeOf(type), *input.mutable_contents());
    } else {
      request_.add_raw_input_contents(std::move(elements));
    }
    return input;
  }

  void AddTypedContents(DataType type, size_t count, inference::InferTensorContents& contents) {
    using enum DataType;
    for (size_t i = 0; i < count; ++i) {
      if (type == kFp32) contents.add_fp32_contents(Real());
      if (type == kFp64) contents.add_fp64_contents(Real());
      if (type == kBool) contents.add_bool_contents(OneIn(2));
      if (type == kInt64) contents.add_int64_contents(Length());
      if (type == kUint64) contents.add_uint64_contents(Length());
      if (type >= kInt8 && type <= kInt32) contents.add_int_contents(static_cast<int>(Length()));
      if (type >= kUint8 && type <= kUint32) contents.add_uint_contents(Length());
    }
  }

  // Returns where the range starts in the object. It follows the last one, or else meets it.
  size_t Share(Parameters& parameters, uint64_t bytes) {
    if (OneIn(4)) {
      bytes = OneIn(2) ? last_bytes_ : bytes;
    } else {
      last_start_ += (last_bytes_ + 63) / 64 * 64 + OneOf({64, 0, 4, 8, 1, 4100});
    }
    last_bytes_ = bytes;
    const size_t base = last_start_ >= kLaterOffset && OneIn(2) ? kLaterOffset : 0;
    parameters["shared_memory_region"].set_string_param(base == 0 ? kWholeRegion : kLaterRegion);
    parameters["shared_memory_offset"].set_uint64_param(last_start_ - base);
    parameters["shared_memory_byte_size"].set_uint64_param(bytes);
    while (Rarely()) AddOddParameter(parameters);
    return last_start_;
  }

  void AddOutputs() {
    const OperatorSpec& spec = **std::ranges::max_element(steps_, {}, &OperatorSpec::kind);
    for (const std::string_view name : spec.outputs) {
      if (OneIn(8)) continue;
      auto& output = *request_.add_outputs();
      output.set_name(Rarely() ? Text() : std::string(name));
      if (!OneIn(4)) Share(*output.mutable_parameters(), OneIn(8) ? Length() : 32 << 10);
    }
  }

  void AddOddParameter(Parameters& parameters) {
    InferParameter& parameter = parameters[OneOf<std::string>(
        {Text(), "backend", "priority", "timeout", "scale", "zero_point", "axis", "k", "beta",
         "shared_memory_region", "shared_memory_offset", "shared_memory_byte_size"})];
    const size_t kind = Below(7);
    if (kind == 0) parameter.set_int64_param(Length());
    if (kind == 1) parameter.set_uint64_param(choices_.ConsumeIntegral<uint64_t>());
    if (kind == 2) parameter.set_double_param(Real());
    if (kind == 3)
      parameter.set_double_param(std::bit_cast<double>(choices_.ConsumeIntegral<uint64_t>()));
    if (kind == 4) parameter.set_bool_param(OneIn(2));
    if (kind == 5) parameter.set_string_param(OneIn(2) ? Text() : "cpu");
  }

  FuzzedDataProvider choices_;
  std::span<char> object_;
  Request request_;
  std::vector<const OperatorSpec*> steps_;
  bool anchors_last_ = true;
  uint64_t last_start_ = 0;
  uint64_t last_bytes_ = 0;
};

}  // namespace

std::string MakeRequest(std::span<const uint8_t> choices, std::span<char> object) {
  return Maker(choices, object).Make();
}

}  // namespace opserve::fuzz
