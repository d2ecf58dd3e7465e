#pragma once

#include <memory>
#include <string>
#include <thread>

#include "engine/backends/egl_context.h"
#include "engine/backends/gl_objects.h"
#include "engine/backends/gpu.h"

namespace opserve {

// The course of a round on OpenGL ES. Compute and fragment shaders differ in where the arenas live
// and in what a launch is.
class GlesGpu : public Gpu {
 public:
  Limits limits() const final { return limits_; }
  absl::StatusOr<Landing> Start(const Round& round, std::span<const Dispatch> dispatches) final;
  void Rest() final;

 protected:
  // `context` is current.
  GlesGpu(std::unique_ptr<EglContext> context, Limits limits);

  // On another thread than the owner's, it builds in a context of its own that shares objects.
  absl::StatusOr<std::unique_ptr<Executable>> Link(
      std::initializer_list<GlProgram::Shader> shaders);

  // Makes room on the device. Returns how many bytes the two transfers will move.
  virtual ArenaSizes Reserve(const ArenaSizes& sizes) = 0;
  virtual void Forget() = 0;  // Makes the next Reserve replace the arenas.
  virtual void Upload(GLuint staging, size_t bytes) = 0;
  // Runs nothing if a command has failed: the kernel would follow stale records.
  virtual absl::Status Launch(GLuint program, const Round::Launch& launch,
                              const ArenaSizes& sizes) = 0;
  virtual void Download(GLuint staging, size_t bytes) = 0;

 private:
  std::unique_ptr<EglContext> context_;
  std::thread::id owner_ = std::this_thread::get_id();
  Limits limits_;
  GlStaging upload_{GL_MAP_WRITE_BIT};
  GlStaging download_{GL_MAP_READ_BIT};
  GlStageTimer timer_;
  bool grown_ = false;
};

// Why the current context cannot run the compute kernels; empty if it can.
std::string ComputeProblem();

std::unique_ptr<Gpu> MakeComputeGpu(std::unique_ptr<EglContext> context, bool hardware);
std::unique_ptr<Gpu> MakeFragmentGpu(std::unique_ptr<EglContext> context, bool hardware);

}  // namespace opserve
