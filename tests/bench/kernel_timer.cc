// The engine behind a C interface, so that kernels.py can time it beside its peers in one process.
#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/devices.h"
#include "engine/status.h"

namespace opserve {

// Mirrors the class of the same name in kernel_timer.py.
struct TensorView {
  const char* name;
  const char* type;
  const int64_t* shape;
  int64_t rank;
  std::byte* data;
};

struct Timing {
  double kernel_seconds;
  double prepare_seconds;  // On the host: tables, and the bins of boxes.
  const char* device;
};

namespace {

struct OpenDevice {
  std::string description;
  std::unique_ptr<Backend> backend;
};

absl::StatusOr<const OpenDevice*> Open(const std::string& backend) {
  static auto& open = *new std::map<std::string, OpenDevice>;  // Drivers unload first at exit.
  if (!open.contains(backend)) {
    ASSIGN_OR_RETURN(const BackendKind kind, ParseBackendKind(backend));
    ASSIGN_OR_RETURN(const std::vector<Device> devices, ChooseDevices({&kind, 1}));
    const Device& device = devices.front();
    ASSIGN_OR_RETURN(std::unique_ptr<Backend> opened, device.open());
    open[backend] = {device.name + (device.hardware ? "" : " (not a GPU)"), std::move(opened)};
  }
  return &open[backend];
}

absl::StatusOr<Tensor> Borrow(const TensorView& view) {
  const TensorInfo info = {view.name, ParseDataType(view.type).value_or(DataType::kBool),
                           Shape(view.shape, view.shape + view.rank)};
  return Tensor::Borrow(info, {view.data, info.bytes()});
}

absl::Status Time(const char* backend, const char* name, std::span<const TensorView> views,
                  int repeats, Timing& timing) {
  ASSIGN_OR_RETURN(const OpenDevice* device, Open(backend));
  ASSIGN_OR_RETURN(const Model model, Model::Parse(name));
  std::vector<Tensor> inputs;
  for (const TensorView& view : views.first(views.size() - model.DeclaredOutputs().size())) {
    ASSIGN_OR_RETURN(Tensor input, Borrow(view));
    inputs.push_back(std::move(input));
  }
  views = views.subspan(inputs.size());
  ASSIGN_OR_RETURN(Job job, Job::Create(model, std::move(inputs)));

  RETURN_IF_ERROR(job.Prepare());
  if (!device->backend->Supports(job)) return absl::UnimplementedError("not on this back end");
  if (std::string_view(backend) == "cpu") {  // The outputs' pages come in at the first write.
    RETURN_IF_ERROR(device->backend->Run({&job, 1}).status());
  }

  const Clock::time_point start = Clock::now();
  for (int i = 0; i < repeats; ++i) RETURN_IF_ERROR(job.Prepare());
  const Seconds prepare = (Clock::now() - start) / repeats;
  ASSIGN_OR_RETURN(const Seconds kernels, device->backend->TimeKernels(job, repeats));
  timing = {kernels.count(), prepare.count(), device->description.c_str()};

  for (const Tensor& result : job.TakeResults()) {
    ASSIGN_OR_RETURN(const Tensor output, Borrow(views.front()));
    if (result.bytes().size() != output.bytes().size()) {
      return Invalid("'{}' has shape {}; the peer's is {}", result.info().name,
                     ToString(result.info().shape), ToString(output.info().shape));
    }
    std::ranges::copy(result.bytes(), output.bytes().begin());
    views = views.subspan(1);
  }
  return absl::OkStatus();
}

}  // namespace

// The inputs come first, then room for the outputs. Returns null, or an error's text that lasts
// until the next call.
extern "C" [[gnu::visibility("default")]] const char* TimeKernels(const char* backend,
                                                                  const char* model,
                                                                  const TensorView* tensors,
                                                                  int count, int repeats,
                                                                  Timing* timing) {
  static std::string error;
  const absl::Status status = Time(backend, model, {tensors, tensors + count}, repeats, *timing);
  error = status.ToString();
  return status.ok() ? nullptr : error.c_str();
}

}  // namespace opserve
