// The OpenGL ES objects that both GLES back ends use. Their context must be current for every call,
// and it frees those that have no destructor.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <array>
#include <cstddef>
#include <initializer_list>
#include <string>

#include "engine/backend.h"
#include "engine/backends/egl_context.h"
#include "engine/backends/gpu.h"

// After gl31.h, which it extends.
#include <GLES2/gl2ext.h>

namespace opserve {

class GlProgram final : public Gpu::Executable {
 public:
  struct Shader {
    GLenum stage;
    std::string source;
  };

  // The current context is `context`, which will use and free the program, or a sibling of it.
  // INTERNAL, with the compiler's log, if the shaders are at fault.
  static absl::StatusOr<std::unique_ptr<Gpu::Executable>> Link(
      const EglContext& context, std::initializer_list<Shader> shaders);

  GlProgram(const EglContext& context, GLuint id) : context_(context), id_(id) {}
  ~GlProgram() override;

  GLuint id() const { return id_; }

 private:
  const EglContext& context_;
  GLuint id_;
};

// Host memory that the GPU can reach. It stays mapped where the driver has EXT_buffer_storage.
class GlStaging {
 public:
  // `access` is GL_MAP_WRITE_BIT for uploads, or GL_MAP_READ_BIT for downloads.
  explicit GlStaging(GLbitfield access);

  GLuint id() const { return id_; }

  // Contents are lost if it grows.
  void Reserve(size_t bytes);
  void Forget() { capacity_ = 0; }  // Makes the next Reserve replace it.

  // Lends the first `bytes` to `use`. The GPU must be done with them.
  absl::Status Access(size_t bytes, absl::FunctionRef<void(std::byte*)> use);

 private:
  GLbitfield access_;
  PFNGLBUFFERSTORAGEEXTPROC buffer_storage_;
  GLuint id_ = 0;
  size_t capacity_ = 0;
  void* mapped_ = nullptr;
};

// 0 if the buffer could not be allocated.
size_t BoundBufferSize(GLenum target);

// Times a round's three stages with EXT_disjoint_timer_query. Without it, or if the GPU's clock
// jumped, the whole round counts as compute, by the host's clock.
class GlStageTimer {
 public:
  enum Moment : uint8_t { kStart, kUploaded, kComputed, kDownloaded };

  GlStageTimer();

  void Mark(Moment moment);

  // The GPU must be past kDownloaded.
  RunReport Read();

 private:
  PFNGLQUERYCOUNTEREXTPROC query_counter_;
  PFNGLGETQUERYOBJECTUI64VEXTPROC get_result_;
  std::array<GLuint, 4> queries_{};
  Clock::time_point start_;
};

}  // namespace opserve
