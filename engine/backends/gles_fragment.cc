// The `gles-fragment` back end: the arenas are textures, and a launch is one draw over the output.
//
// A texel is RGBA32UI, so it carries four FP32 values, or more of a narrower type, bit for bit. It
// is also the one integer format that every ES 3.0 driver must read back as it is.
#include <algorithm>
#include <array>
#include <utility>

#include "engine/backends/gles_gpu.h"
#include "engine/status.h"
#include "kernels/arithmetic.h"
#include "kernels/gpu/embedded.h"

namespace opserve {
namespace {

constexpr size_t kTexelBytes = 16;
constexpr size_t kRowBytes = kTextureWidth * kTexelBytes;

// The rectangle that holds an arena: part of the first row, or whole rows.
struct Extent {
  explicit Extent(size_t bytes)
      : width(static_cast<GLsizei>(DivideUp(std::min(bytes, kRowBytes), kTexelBytes))),
        height(static_cast<GLsizei>(DivideUp(bytes, kRowBytes))) {}

  size_t bytes() const { return kTexelBytes * width * height; }

  GLsizei width;
  GLsizei height;
};

GLsizei MaxRows() {
  std::array<GLint, 2> viewport{};
  glGetIntegerv(GL_MAX_VIEWPORT_DIMS, viewport.data());
  return std::min(GlInteger(GL_MAX_TEXTURE_SIZE), viewport[1]);
}

// Kept from round to round, and replaced only to grow.
class Texture {
 public:
  Texture() { glGenTextures(1, &id_); }

  GLuint id() const { return id_; }

  // Leaves the texture bound.
  void Reserve(size_t bytes) {
    glBindTexture(GL_TEXTURE_2D, id_);
    if (Extent(bytes).height <= rows_) return;
    rows_ = std::min(Extent(ArenaCapacity(bytes)).height, MaxRows());
    glBindBuffer(GL_PIXEL_UNPACK_BUFFER, 0);
    glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA32UI, kTextureWidth, rows_, 0, GL_RGBA_INTEGER,
                 GL_UNSIGNED_INT, nullptr);
    // An integer texture is incomplete with any other filter.
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_NEAREST);
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MAG_FILTER, GL_NEAREST);
  }

  void Forget() { rows_ = 0; }

 private:
  GLuint id_ = 0;
  GLsizei rows_ = 0;
};

class FragmentGpu final : public GlesGpu {
 public:
  FragmentGpu(std::unique_ptr<EglContext> context, bool hardware)
      : GlesGpu(std::move(context), {.max_arena_bytes = kRowBytes * MaxRows(),
                                     .max_group_size = 256,  // A draw has no groups.
                                     .hardware = hardware,
                                     .activations_only = true}) {
    GLuint framebuffer = 0;
    glGenFramebuffers(1, &framebuffer);
    glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
  }

  absl::StatusOr<std::unique_ptr<Executable>> Build(const kernels::gpu::Program& program) override {
    return Link({{GL_VERTEX_SHADER, std::string(kernels::gpu::Embedded("vertex.glsl"))},
                 {GL_FRAGMENT_SHADER, program.Source(kernels::gpu::Language::kGlslFragment)}});
  }

 private:
  ArenaSizes Reserve(const ArenaSizes& sizes) override {
    output_.Reserve(sizes.output);
    glFramebufferTexture2D(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, output_.id(), 0);
    input_.Reserve(sizes.input);
    return {Extent(sizes.input).bytes(), Extent(sizes.output).bytes()};
  }

  void Forget() override {
    input_.Forget();
    output_.Forget();
  }

  void Upload(GLuint staging, size_t bytes) override {
    const Extent extent(bytes);
    glBindBuffer(GL_PIXEL_UNPACK_BUFFER, staging);
    glTexSubImage2D(GL_TEXTURE_2D, 0, 0, 0, extent.width, extent.height, GL_RGBA_INTEGER,
                    GL_UNSIGNED_INT, nullptr);
  }

  // A batch has one key, so this launch is the round's only one, and owns the whole output.
  absl::Status Launch(GLuint program, const Round::Launch& launch,
                      const ArenaSizes& sizes) override {
    glUniform1i(glGetUniformLocation(program, "launch_records"), launch.record_count);
    glUniform1i(glGetUniformLocation(program, "launch_record_word"),
                static_cast<GLint>(launch.record_offset / sizeof(GLuint)));
    const Extent extent(sizes.output);
    glViewport(0, 0, extent.width, extent.height);
    RETURN_IF_ERROR(TakeGlError());
    glDrawArrays(GL_TRIANGLES, 0, 3);
    return absl::OkStatus();
  }

  void Download(GLuint staging, size_t bytes) override {
    const Extent extent(bytes);
    glBindBuffer(GL_PIXEL_PACK_BUFFER, staging);
    glReadPixels(0, 0, extent.width, extent.height, GL_RGBA_INTEGER, GL_UNSIGNED_INT, nullptr);
  }

  Texture input_;
  Texture output_;
};

}  // namespace

std::unique_ptr<Gpu> MakeFragmentGpu(std::unique_ptr<EglContext> context, bool hardware) {
  return std::make_unique<FragmentGpu>(std::move(context), hardware);
}

}  // namespace opserve
