#include <algorithm>
#include <chrono>
#include <functional>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "engine/backends/device_names.h"
#include "engine/backends/opencl_api.h"
#include "engine/backends/opencl_memory.h"

namespace opserve {
namespace {

struct OpenClExecutable final : Gpu::Executable {
  std::mutex mutex;  // A kernel holds the arguments of its next launch.
  cl::Kernel kernel;
};

// From the start of the first of some commands to the end of the last. While other threads use it,
// NVIDIA's driver may not have the times even of commands that have ended. That is no fault.
Seconds Duration(std::span<const cl::Event> commands) {
  if (commands.empty()) return {};
  try {
    return std::chrono::nanoseconds(
        commands.back().getProfilingInfo<CL_PROFILING_COMMAND_END>() -
        commands.front().getProfilingInfo<CL_PROFILING_COMMAND_START>());
  } catch (const cl::Error& error) {
    if (error.err() != CL_PROFILING_INFO_NOT_AVAILABLE) throw;
    return {};
  }
}

// A queue and arenas, for one round at a time. Rounds on different channels overlap.
class Channel {
 public:
  Channel(const cl::Context& context, const cl::Device& device, bool failure_stops_queue)
      : failure_stops_queue_(failure_stops_queue),
        queue_(context, device, CL_QUEUE_PROFILING_ENABLE) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  // After an error, the driver may still be using the round's memory.
  ~Channel() { clFinish(queue_()); }

  size_t capacity() const {
    return std::max({input_.capacity(), output_.capacity(), scratch_.capacity()});
  }

  void Start(const Round& round, std::span<const Gpu::Dispatch> dispatches) {
    input_.Reserve(round.sizes().input, round.upload().staged_bytes());
    output_.Reserve(round.sizes().output, round.download().staged_bytes());
    scratch_.Reserve(round.sizes().scratch, 0);
    commands_.clear();

    round.WriteInput(input_.staging());
    upload_ =
        EnqueueEach(round.upload().transfers(), [&](const Route::Transfer& up, cl::Event* event) {
          queue_.enqueueWriteBuffer(input_.buffer(), CL_FALSE, up.offset, up.bytes,
                                    up.Host(input_.staging()), &awaited_, event);
        });
    compute_ = EnqueueEach(dispatches, std::bind_front(&Channel::Enqueue, this));
    download_ = EnqueueEach(
        round.download().transfers(), [&](const Route::Transfer& down, cl::Event* event) {
          queue_.enqueueReadBuffer(output_.buffer(), CL_FALSE, down.offset, down.bytes,
                                   down.Host(output_.staging()), &awaited_, event);
        });
    launches_ = static_cast<int>(dispatches.size());
    queue_.flush();
  }

  RunReport Land(const Round& round) {
    cl::WaitForEvents(commands_);  // It throws if any of them failed.
    const std::span all(commands_);
    const RunReport report = {Duration(all.first(upload_)),
                              Duration(all.subspan(upload_, compute_)),
                              Duration(all.last(download_)), launches_};
    round.ReadOutput(output_.staging());
    return report;
  }

 private:
  // A queue may go on after a command has failed. A kernel would then follow an earlier round's
  // records, or a download give its bytes to this round's caller. So each command has an event, and
  // depends on the one before. That costs 3 µs a command, so where a failure stops the queue, only
  // the first and the last have events, for their times. Returns how many events it added.
  template <typename Command>
  size_t EnqueueEach(std::span<const Command> commands, auto enqueue) {
    const size_t before = commands_.size();
    for (const Command& command : commands) {
      awaited_.clear();
      if (!failure_stops_queue_ && !commands_.empty()) awaited_.push_back(commands_.back());
      const bool timed = &command == &commands.front() || &command == &commands.back();
      enqueue(command, timed || !failure_stops_queue_ ? &commands_.emplace_back() : nullptr);
    }
    return commands_.size() - before;
  }

  void Enqueue(const Gpu::Dispatch& dispatch, cl::Event* event) {
    auto& executable = static_cast<OpenClExecutable&>(*dispatch.executable);
    const Round::Launch& launch = *dispatch.launch;
    const std::lock_guard lock(executable.mutex);
    cl::Kernel& kernel = executable.kernel;
    kernel.setArg(0, input_.buffer());
    kernel.setArg(1, (launch.x_in_scratch ? scratch_ : input_).buffer());
    kernel.setArg(2, (launch.y_in_scratch ? scratch_ : output_).buffer());
    kernel.setArg(3, output_.buffer());
    kernel.setArg(4, scratch_.buffer());
    kernel.setArg(5, static_cast<cl_int>(launch.record_offset / sizeof(cl_uint)));
    kernel.setArg(6, cl_int{launch.record_count});
    const size_t group_size = launch.program.group_size;
    queue_.enqueueNDRangeKernel(kernel, cl::NullRange, {launch.groups * group_size}, {group_size},
                                &awaited_, event);
  }

  const bool failure_stops_queue_;
  cl::CommandQueue queue_;
  OpenClArena input_{queue_, CL_MEM_READ_ONLY};
  OpenClArena output_{queue_, CL_MEM_WRITE_ONLY};
  OpenClArena scratch_{queue_, CL_MEM_READ_WRITE};
  std::vector<cl::Event> commands_;
  std::vector<cl::Event> awaited_;  // By the newest command.
  size_t upload_ = 0;               // How many of `commands_` each stage has.
  size_t compute_ = 0;
  size_t download_ = 0;
  int launches_ = 0;
};

class OpenClGpu final : public Gpu {
 public:
  OpenClGpu(const cl::Device& device, bool hardware)
      : device_(device),
        context_(device),
        pinned_(context_),
        limits_{device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>(),
                static_cast<int>(std::min(device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(),
                                          device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>()[0])),
                device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>(),
                hardware,
                false,
                static_cast<int>(device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>()),
                /*concurrent=*/true,
                /*rounds_in_flight=*/3},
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

  // Other drivers might copy the block instead, or touch a caller's file on a thread that SIGBUS
  // would kill. A software driver stands in for NVIDIA's where that is harmless.
  bool Pin(HostBlock& block) override {
    return (has_ptx_ || (!limits_.hardware && !block.shared())) && pinned_.Pin(block);
  }

  absl::StatusOr<Landing> Start(const Round& round, std::span<const Dispatch> dispatches) override {
    try {
      std::unique_ptr<Channel> channel = TakeChannel(round.sizes().largest());
      channel->Start(round, dispatches);
      return Landing([this, &round, channel = std::move(channel)]() mutable {
        return Land(round, std::move(channel));
      });
    } catch (const cl::Error& error) {
      return absl::UnavailableError(Describe(error));
    }
  }

  void Rest() override {
    const std::lock_guard lock(mutex_);
    std::erase_if(idle_, [](const auto& channel) { return channel->capacity() > kSmallestArena; });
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

  // The idle one whose arenas suit best. Small rounds keep to their own, so that they never wait
  // for an allocation.
  std::unique_ptr<Channel> TakeChannel(size_t bytes) {
    const bool small = bytes <= kSmallestArena;
    std::unique_lock lock(mutex_);
    const auto misfit = [&](const auto& channel) {
      return std::tuple((channel->capacity() <= kSmallestArena) != small,
                        channel->capacity() < bytes, channel->capacity());
    };
    const auto best = std::ranges::min_element(idle_, {}, misfit);
    if (best == idle_.end() || std::get<0>(misfit(*best))) {
      lock.unlock();
      // On NVIDIA, a fault on the device ends its whole context.
      return std::make_unique<Channel>(context_, device_, /*failure_stops_queue=*/has_ptx_);
    }
    std::unique_ptr<Channel> channel = std::move(*best);
    idle_.erase(best);
    return channel;
  }

  absl::StatusOr<RunReport> Land(const Round& round, std::unique_ptr<Channel> channel) {
    try {
      const RunReport report = channel->Land(round);
      const std::lock_guard lock(mutex_);
      idle_.push_back(std::move(channel));
      return report;
    } catch (const cl::Error& error) {
      return absl::UnavailableError(Describe(error));
    }
  }

  cl::Device device_;
  cl::Context context_;
  PinnedBlocks pinned_;
  Limits limits_;
  bool has_ptx_;
  cl::Context compiler_context_ = has_ptx_ ? cl::Context(device_) : context_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Channel>> idle_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Gpu>> OpenOpenCl(cl_device_id device, bool hardware) {
  try {
    return std::make_unique<OpenClGpu>(cl::Device(device, /*retainObject=*/true), hardware);
  } catch (const cl::Error& error) {
    return absl::UnavailableError(Describe(error));
  }
}

}  // namespace opserve
