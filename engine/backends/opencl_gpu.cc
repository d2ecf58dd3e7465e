#include <algorithm>
#include <chrono>
#include <utility>

#include "engine/backends/device_names.h"
#include "engine/backends/opencl_api.h"

namespace opserve {
namespace {

// Host memory that the driver has pinned, mapped for as long as it lives. The GPU reaches it
// several times faster than ordinary memory.
class PinnedBuffer {
 public:
  PinnedBuffer(const cl::Context& context, cl::CommandQueue queue, size_t bytes)
      : queue_(std::move(queue)),
        buffer_(context, CL_MEM_ALLOC_HOST_PTR, bytes),
        data_(queue_.enqueueMapBuffer(buffer_, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes)) {}
  PinnedBuffer(const PinnedBuffer&) = delete;
  PinnedBuffer& operator=(const PinnedBuffer&) = delete;

  ~PinnedBuffer() {
    clEnqueueUnmapMemObject(queue_(), buffer_(), data_, 0, nullptr, nullptr);
    clFinish(queue_());
  }

  std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  cl::CommandQueue queue_;
  cl::Buffer buffer_;
  void* data_;
};

// Kept from round to round, and replaced only to grow.
struct Arena {
  cl_mem_flags access;
  bool staged;
  size_t capacity = 0;
  cl::Buffer device;
  std::optional<PinnedBuffer> host;
};

struct OpenClExecutable final : Gpu::Executable {
  cl::Kernel kernel;
};

Seconds Between(const cl::Event& first, const cl::Event& last) {
  return std::chrono::nanoseconds(last.getProfilingInfo<CL_PROFILING_COMMAND_END>() -
                                  first.getProfilingInfo<CL_PROFILING_COMMAND_START>());
}

class OpenClGpu final : public Gpu {
 public:
  OpenClGpu(const cl::Device& device, bool hardware)
      : device_(device),
        context_(device),
        queue_(context_, device, CL_QUEUE_PROFILING_ENABLE),
        limits_{device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>(),
                static_cast<int>(std::min(device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(),
                                          device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>()[0])),
                device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>(),
                hardware,
                false,
                static_cast<int>(device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>())},
        has_ptx_(HasWord(device.getInfo<CL_DEVICE_EXTENSIONS>(), "cl_nv_compiler_options")) {}

  Limits limits() const override { return limits_; }

  absl::StatusOr<std::unique_ptr<Executable>> Build(const kernels::gpu::Program& program) override {
    try {
      auto executable = std::make_unique<OpenClExecutable>();
      executable->kernel = cl::Kernel(Compile(program), "Launch");
      // A PTX compiler fits the registers to the required group, whatever the driver then reports.
      if (!has_ptx_ &&
          std::cmp_less(executable->kernel.getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(device_),
                        program.group_size)) {
        return absl::OutOfRangeError(
            fmt::format("it cannot run in groups of {}", program.group_size));
      }
      return executable;
    } catch (const cl::BuildError& error) {
      std::string log = Describe(error);
      for (const auto& [device, text] : error.getBuildLog()) log += "\n" + text;
      return absl::InternalError(log);
    } catch (const cl::Error& error) {
      return absl::InternalError(Describe(error));
    }
  }

  absl::StatusOr<RunReport> Execute(const Round& round,
                                    std::span<const Dispatch> dispatches) override {
    try {
      return ExecuteOrThrow(round, dispatches);
    } catch (const cl::Error& error) {
      clFinish(queue_());  // The next round reuses the arenas.
      return absl::UnavailableError(Describe(error));
    }
  }

 private:
  cl::Program Compile(const kernels::gpu::Program& program) const {
    const std::string source = program.Source(kernels::gpu::Language::kOpenCl);
    std::string options = has_ptx_ ? "-cl-std=CL1.2 -w -DHAS_PTX" : "-cl-std=CL1.2 -w";
    if (has_ptx_ && program.wants_few_registers())
      options += " -DLIMITS_REGISTERS -cl-nv-maxrregcount=64";
    const auto build = [&](const cl::Program& built) {
      built.build({device_}, options.c_str());
      return built;
    };
    if (!has_ptx_) return build({context_, source});
    // NVIDIA's driver locks a context while it compiles, which would hold up every launch.
    const cl::Program aside = build({compiler_context_, source});
    return build({context_, {device_}, aside.getInfo<CL_PROGRAM_BINARIES>()});
  }

  RunReport ExecuteOrThrow(const Round& round, std::span<const Dispatch> dispatches) {
    const ArenaSizes& sizes = round.sizes();
    std::byte* const input = Reserve(input_, sizes.input);
    std::byte* const output = Reserve(output_, sizes.output);
    Reserve(scratch_, sizes.scratch);

    round.WriteInput(input);
    cl::Event upload;
    queue_.enqueueWriteBuffer(input_.device, CL_FALSE, 0, sizes.input, input, nullptr, &upload);

    const cl::Event first = Enqueue(dispatches.front(), true);
    cl::Event last = first;
    for (size_t i = 1; i < dispatches.size(); ++i)
      last = Enqueue(dispatches[i], i + 1 == dispatches.size());

    cl::Event download;
    queue_.enqueueReadBuffer(output_.device, CL_TRUE, 0, sizes.output, output, nullptr, &download);
    round.ReadOutput(output);
    return {Between(upload, upload), Between(first, last), Between(download, download),
            static_cast<int>(dispatches.size())};
  }

  // Returns the arena's host side, if it has one.
  std::byte* Reserve(Arena& arena, size_t bytes) {
    if (arena.capacity == 0 || bytes > arena.capacity) {
      const size_t capacity = ArenaCapacity(bytes);
      arena.capacity = 0;
      arena.host.reset();
      arena.device = cl::Buffer(context_, arena.access, capacity);
      if (arena.staged) arena.host.emplace(context_, queue_, capacity);
      arena.capacity = capacity;
    }
    return arena.host ? arena.host->data() : nullptr;
  }

  cl::Event Enqueue(const Dispatch& dispatch, bool timed) {
    auto& executable = static_cast<OpenClExecutable&>(*dispatch.executable);
    const Round::Launch& launch = *dispatch.launch;
    cl::Kernel& kernel = executable.kernel;
    kernel.setArg(0, input_.device);
    kernel.setArg(1, (launch.x_in_scratch ? scratch_ : input_).device);
    kernel.setArg(2, (launch.y_in_scratch ? scratch_ : output_).device);
    kernel.setArg(3, output_.device);
    kernel.setArg(4, scratch_.device);
    kernel.setArg(5, static_cast<cl_int>(launch.record_offset / sizeof(cl_uint)));
    kernel.setArg(6, cl_int{launch.record_count});
    const size_t group_size = launch.program.group_size;
    cl::Event event;
    queue_.enqueueNDRangeKernel(kernel, cl::NullRange, {launch.groups * group_size}, {group_size},
                                nullptr, timed ? &event : nullptr);
    return event;
  }

  cl::Device device_;
  cl::Context context_;
  cl::CommandQueue queue_;
  Limits limits_;
  bool has_ptx_;
  cl::Context compiler_context_ = has_ptx_ ? cl::Context(device_) : context_;
  Arena input_{CL_MEM_READ_ONLY, true};
  Arena output_{CL_MEM_WRITE_ONLY, true};
  Arena scratch_{CL_MEM_READ_WRITE, false};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Gpu>> OpenOpenCl(const cl::Device& device, bool hardware) {
  try {
    return std::make_unique<OpenClGpu>(device, hardware);
  } catch (const cl::Error& error) {
    return absl::UnavailableError(Describe(error));
  }
}

}  // namespace opserve
