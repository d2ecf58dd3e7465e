#include "tests/conformance/detection_calls.h"

#include <fmt/format.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <memory>
#include <utility>

#include "engine/status.h"

namespace opserve::conformance {
namespace {

constexpr std::byte kPoison{0x7B};
constexpr size_t kGuardBytes = 4096;

class Devices : public testing::Environment {
 public:
  absl::StatusOr<Backend*> Open(BackendKind kind) {
    if (!open_[kind]) {
      ASSIGN_OR_RETURN(const Device device, ChooseDevice(kind));
      ASSIGN_OR_RETURN(open_[kind], device.open());
    }
    return open_[kind].get();
  }

  void TearDown() override { open_.clear(); }

 private:
  std::map<BackendKind, std::unique_ptr<Backend>> open_;
};

auto* const kDevices = static_cast<Devices*>(testing::AddGlobalTestEnvironment(new Devices));

// Elements are little-endian, so any type takes the low bytes of `bits`.
void Store(const Tensor& tensor, size_t index, uint64_t bits) {
  const size_t width = SizeOf(tensor.info().type);
  std::memcpy(&tensor.bytes()[index * width], &bits, width);
}

// Returns `value` as the tensor holds it.
float StoreReal(const Tensor& tensor, size_t index, float value) {
  const DataType type = tensor.info().type;
  Encoding encoding;
  if (type == DataType::kFp16) encoding.type = Type::kFp16;
  if (type == DataType::kBf16) encoding.type = Type::kBf16;
  const Code code = encoding.Encode(value);
  Store(tensor, index, type == DataType::kFp64 ? std::bit_cast<uint64_t>(double{value}) : code);
  return encoding.Decode(code);
}

template <typename T>
std::vector<double> ElementsOf(const Tensor& tensor) {
  const T* first = reinterpret_cast<const T*>(tensor.bytes().data());
  return {first, first + tensor.info().elements()};
}

std::string Describe(const TensorInfo& info) {
  return fmt::format("{} {} {}", info.name, NameOf(info.type), ToString(info.shape));
}

std::string Describe(const Call& call) {
  std::string text = call.model;
  for (const Tensor& input : call.inputs) text += ", " + Describe(input.info());
  return text;
}

// Its output starts as poison, and so do the bytes after the most that it can be.
absl::StatusOr<Job> PrepareJob(const std::string& name, std::vector<Tensor> inputs) {
  ASSIGN_OR_RETURN(const Model model, Model::Parse(name));
  ASSIGN_OR_RETURN(Job job, Job::Create(model, std::move(inputs)));
  for (const TensorInfo& most : job.chain.outputs()) {
    const auto room = std::make_shared<std::vector<std::byte>>(most.bytes() + kGuardBytes, kPoison);
    ASSIGN_OR_RETURN(Tensor output, Tensor::Borrow(most, {room->data(), most.bytes()}, room));
    job.outputs.push_back(std::move(output));
  }
  RETURN_IF_ERROR(job.Prepare());
  return job;
}

std::string Judge(const Call& call, Job& job) {
  const std::span<const std::byte> room = job.outputs.front().bytes();
  const std::byte* guard = room.data() + room.size();
  if (std::count(guard, guard + kGuardBytes, kPoison) != kGuardBytes) return "a stray write";

  const std::vector<Tensor> results = job.TakeResults();
  if (results.size() != 1) return fmt::format("{} outputs", results.size());
  const TensorInfo& info = results.front().info();
  std::string faults;
  if (Describe(info) != Describe(call.output)) {
    faults = fmt::format("{}, expected {}. ", Describe(info), Describe(call.output));
  }
  if (info.type != call.output.type) return faults;

  const std::vector<double> got = info.type == DataType::kInt64
                                      ? ElementsOf<int64_t>(results.front())
                                      : ElementsOf<float>(results.front());
  for (size_t i = 0; i < std::min(got.size(), call.expected.size()); ++i) {
    if (reference::ErrorShare({call.expected[i], call.tolerance}, got[i], kInf) <= 1) continue;
    return faults + fmt::format("[{}] is {}, expected {}", i, got[i], call.expected[i]);
  }
  return faults;
}

}  // namespace

Call NmsCall(const reference::Nms& nms, std::vector<reference::Candidate> candidates,
             const NmsTypes& types) {
  const int64_t count = std::ssize(candidates);
  std::vector inputs = {Tensor::Allocate({"boxes", types.boxes, {count, 4}}).value(),
                        Tensor::Allocate({"scores", types.scores, {count}}).value()};
  if (types.classes) {
    inputs.push_back(Tensor::Allocate({"classes", *types.classes, {count}}).value());
  }
  for (int64_t i = 0; i < count; ++i) {
    auto& [box, score, label] = candidates[i];
    for (int j = 0; j < 4; ++j) box[j] = StoreReal(inputs[0], 4 * i + j, box[j]);
    score = StoreReal(inputs[1], i, score);
    if (types.classes) Store(inputs[2], i, label);
  }

  constexpr std::array kFormats = {"xyxy", "xywh", "cxcywh"};
  std::string model = fmt::format("nms(iou_threshold={}", nms.iou_threshold);
  if (nms.score_threshold) model += fmt::format(", score_threshold={}", *nms.score_threshold);
  if (nms.max_output) model += fmt::format(", max_output={}", *nms.max_output);
  if (nms.box_format != reference::BoxFormat::kXyxy) {
    model += fmt::format(", box_format={}", kFormats[static_cast<size_t>(nms.box_format)]);
  }

  const std::vector<int64_t> kept = nms(candidates);
  return {model + ")",
          std::move(inputs),
          {"indices", DataType::kInt64, {std::ssize(kept)}},
          {kept.begin(), kept.end()}};
}

Call DetectCall(const reference::Detect& detect, const reference::HeadLayout& layout,
                const Array& x) {
  std::string model = fmt::format("detect(head=yolov{}, score_threshold={}, iou_threshold={}",
                                  layout.head == reference::Head::kYolov5 ? 5 : 8,
                                  detect.score_threshold, detect.iou_threshold);
  if (detect.max_output) model += fmt::format(", max_output={}", *detect.max_output);
  if (detect.class_agnostic) model += ", class_agnostic=true";

  const std::vector<reference::Detection> rows = detect(layout, x.Decoded());
  Call call = {
      model + ")", {TensorOf("x", x)}, {"detections", DataType::kFp32, {std::ssize(rows), 7}}};
  for (const auto& row : rows) call.expected.insert(call.expected.end(), row.begin(), row.end());
  return call;
}

Tensor TensorOf(std::string name, const Array& array) {
  const Encoding& encoding = array.encoding;
  TensorInfo info = {std::move(name), ParseDataType(NameOf(encoding.type)).value(),
                     Shape(array.shape.begin(), array.shape.end())};
  if (IsQuantized(encoding.type)) {
    info.scale = encoding.scale;
    info.zero_point = encoding.zero_point;
  }
  Tensor tensor = Tensor::Allocate(std::move(info)).value();
  std::ranges::copy(std::as_bytes(std::span(array.bytes)), tensor.bytes().begin());
  return tensor;
}

absl::Status Refusal(const std::string& model, std::vector<Tensor> inputs) {
  return PrepareJob(model, std::move(inputs)).status();
}

absl::StatusOr<std::string> RunAndJudge(const Target& target, std::span<const Call> calls) {
  ASSIGN_OR_RETURN(Backend * backend, kDevices->Open(target.backend));
  std::vector<Job> jobs;
  for (const Call& call : calls) {
    ASSIGN_OR_RETURN(Job job, PrepareJob(call.model, call.inputs));
    if (!backend->Supports(job)) return absl::OutOfRangeError("unsupported: " + Describe(call));
    jobs.push_back(std::move(job));
    if (jobs.back().chain.key() != jobs.front().chain.key()) {
      return absl::FailedPreconditionError("it cannot join the batch: " + Describe(call));
    }
  }

  hwy::SetSupportedTargetsForTest(target.simd);
  const absl::Status ran = backend->Run(jobs).status();
  hwy::SetSupportedTargetsForTest(0);
  RETURN_IF_ERROR(ran);

  std::string faults;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const std::string fault = Judge(calls[i], jobs[i]);
    if (!fault.empty()) faults += fmt::format("{}: {}\n", Describe(calls[i]), fault);
  }
  return faults;
}

void Detection::ExpectBatch(std::span<const Call> calls) {
  const absl::StatusOr<std::string> faults = RunAndJudge(GetParam(), calls);
  ASSERT_TRUE(faults.ok()) << Describe(calls.front()) << ": " << faults.status();
  if (!faults->empty()) ADD_FAILURE() << "In a batch of " << calls.size() << ": " << *faults;
}

void Detection::ExpectTogetherAndAlone(std::span<const Call> calls) {
  ExpectBatch(calls);
  for (const Call& call : calls) Expect(call);
}

}  // namespace opserve::conformance
