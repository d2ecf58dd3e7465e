// The `gles` back end: the arenas are storage buffers, and kernels are ES 3.1 compute shaders.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/backends/gles_gpu.h"
#include "engine/status.h"
#include "kernels/arithmetic.h"

namespace opserve {
namespace {

// As memory.glsl declares them.
enum Binding : uint8_t {
  kRecords,
  kInputWords,
  kXWords,
  kXVectors,
  kYWords,
  kYVectors,
  kOutputWords,
  kScratch,
  kBindings
};
enum Location : uint8_t { kRecordCount, kFirstGroup };

// Kept from round to round, and replaced only to grow.
class StorageBuffer {
 public:
  StorageBuffer() { glGenBuffers(1, &id_); }

  GLuint id() const { return id_; }

  void Reserve(size_t bytes) {
    if (bytes <= capacity_) return;
    glBindBuffer(GL_SHADER_STORAGE_BUFFER, id_);
    glBufferData(GL_SHADER_STORAGE_BUFFER, static_cast<GLsizeiptr>(ArenaCapacity(bytes)), nullptr,
                 GL_STATIC_COPY);
    capacity_ = BoundBufferSize(GL_SHADER_STORAGE_BUFFER);
  }

  void Forget() { capacity_ = 0; }

  void Bind(Binding binding, size_t offset, size_t bytes) const {
    glBindBufferRange(GL_SHADER_STORAGE_BUFFER, binding, id_, static_cast<GLintptr>(offset),
                      static_cast<GLsizeiptr>(bytes));
  }

 private:
  GLuint id_ = 0;
  size_t capacity_ = 0;
};

void Copy(GLuint from, GLuint to, size_t bytes) {
  glBindBuffer(GL_COPY_READ_BUFFER, from);
  glBindBuffer(GL_COPY_WRITE_BUFFER, to);
  glCopyBufferSubData(GL_COPY_READ_BUFFER, GL_COPY_WRITE_BUFFER, 0, 0,
                      static_cast<GLsizeiptr>(bytes));
}

Gpu::Limits ComputeLimits(bool hardware) {
  GLint64 block_bytes = 0;
  glGetInteger64v(GL_MAX_SHADER_STORAGE_BLOCK_SIZE, &block_bytes);
  return {static_cast<size_t>(block_bytes),
          std::min(GlInteger(GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS),
                   GlFirstInteger(GL_MAX_COMPUTE_WORK_GROUP_SIZE)),
          static_cast<size_t>(GlInteger(GL_MAX_COMPUTE_SHARED_MEMORY_SIZE)), hardware};
}

class ComputeGpu final : public GlesGpu {
 public:
  ComputeGpu(std::unique_ptr<EglContext> context, bool hardware)
      : GlesGpu(std::move(context), ComputeLimits(hardware)) {}

  absl::StatusOr<std::unique_ptr<Executable>> Build(const kernels::gpu::Program& program) override {
    auto linked = Link({{GL_COMPUTE_SHADER, program.Source(kernels::gpu::Language::kGlslCompute)}});
    // OpenGL ES does not say whether a group was too large, so an unusual one gets the blame.
    if (!absl::IsInternal(linked.status()) || program.group_size <= kUsualGroup) return linked;
    return absl::OutOfRangeError(linked.status().message());
  }

 private:
  ArenaSizes Reserve(const ArenaSizes& sizes) override {
    constexpr size_t kVector =
        kernels::gpu::kSlotBytes;  // A binding holds at least one, and whole ones.
    const ArenaSizes bound = {RoundUp(sizes.input, kVector), sizes.output,
                              std::max(sizes.scratch, kVector)};
    input_.Reserve(bound.input);
    output_.Reserve(bound.output);
    scratch_.Reserve(bound.scratch);
    return bound;
  }

  void Forget() override {
    for (StorageBuffer* arena : {&input_, &output_, &scratch_}) arena->Forget();
  }

  void Upload(GLuint staging, size_t bytes) override { Copy(staging, input_.id(), bytes); }

  absl::Status Launch(GLuint /*program*/, const Round::Launch& launch,
                      const ArenaSizes& sizes) override {
    input_.Bind(kRecords, launch.record_offset, launch.records.size());
    input_.Bind(kInputWords, 0, sizes.input);
    for (const Binding view : {kXWords, kXVectors}) {
      launch.x_in_scratch ? scratch_.Bind(view, 0, sizes.scratch)
                          : input_.Bind(view, 0, sizes.input);
    }
    for (const Binding view : {kYWords, kYVectors}) {
      launch.y_in_scratch ? scratch_.Bind(view, 0, sizes.scratch)
                          : output_.Bind(view, 0, sizes.output);
    }
    output_.Bind(kOutputWords, 0, sizes.output);
    scratch_.Bind(kScratch, 0, sizes.scratch);
    glUniform1i(kRecordCount, launch.record_count);
    for (int64_t first = 0; first < launch.groups; first += max_groups_) {
      glUniform1i(kFirstGroup, static_cast<GLint>(first));
      RETURN_IF_ERROR(TakeGlError());
      glDispatchCompute(std::min(launch.groups - first, max_groups_), 1, 1);
    }
    glMemoryBarrier(GL_SHADER_STORAGE_BARRIER_BIT);
    return absl::OkStatus();
  }

  void Download(GLuint staging, size_t bytes) override {
    glMemoryBarrier(GL_BUFFER_UPDATE_BARRIER_BIT);
    Copy(output_.id(), staging, bytes);
  }

  int64_t max_groups_ = GlFirstInteger(GL_MAX_COMPUTE_WORK_GROUP_COUNT);
  StorageBuffer input_;
  StorageBuffer output_;
  StorageBuffer scratch_;
};

}  // namespace

std::string ComputeProblem() {
  if (GlInteger(GL_MAJOR_VERSION) == 3 && GlInteger(GL_MINOR_VERSION) == 0) {
    return "it has OpenGL ES 3.0, and compute shaders need 3.1; use gles-fragment";
  }
  const GLint blocks = std::min({GlInteger(GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS),
                                 GlInteger(GL_MAX_COMBINED_SHADER_STORAGE_BLOCKS),
                                 GlInteger(GL_MAX_COMBINED_SHADER_OUTPUT_RESOURCES),
                                 GlInteger(GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS)});
  if (blocks < kBindings) {
    return fmt::format(
        "its compute shaders have {} storage blocks, and {} are needed; use gles-fragment", blocks,
        int{kBindings});
  }
  return "";
}

std::unique_ptr<Gpu> MakeComputeGpu(std::unique_ptr<EglContext> context, bool hardware) {
  return std::make_unique<ComputeGpu>(std::move(context), hardware);
}

}  // namespace opserve
