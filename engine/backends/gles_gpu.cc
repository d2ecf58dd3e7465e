#include "engine/backends/gles_gpu.h"

#include <utility>

#include "engine/status.h"

namespace opserve {

GlesGpu::GlesGpu(std::unique_ptr<EglContext> context, Limits limits)
    : context_(std::move(context)), limits_(limits) {}

absl::StatusOr<std::unique_ptr<Gpu::Executable>> GlesGpu::Link(
    std::initializer_list<GlProgram::Shader> shaders) {
  std::unique_ptr<EglContext> borrowed;
  if (std::this_thread::get_id() == owner_) {
    RETURN_IF_ERROR(context_->MakeCurrent());
  } else {
    ASSIGN_OR_RETURN(borrowed, context_->CreateSibling());
  }
  return GlProgram::Link(*context_, shaders);
}

// The round ends here too: a context has one stream of commands, so nothing would overlap.
absl::StatusOr<Gpu::Landing> GlesGpu::Start(const Round& round,
                                            std::span<const Dispatch> dispatches) {
  RETURN_IF_ERROR(context_->MakeCurrent());
  const ArenaSizes moved = Reserve(round.sizes());
  grown_ |= moved.largest() > kSmallestArena;
  upload_.Reserve(moved.input);
  download_.Reserve(moved.output);
  RETURN_IF_ERROR(TakeGlError());
  RETURN_IF_ERROR(upload_.Access(moved.input, [&](std::byte* arena) { round.WriteInput(arena); }));

  timer_.Mark(GlStageTimer::kStart);
  Upload(upload_.id(), moved.input);
  timer_.Mark(GlStageTimer::kUploaded);
  for (const auto& [executable, launch] : dispatches) {
    const GLuint program = static_cast<GlProgram*>(executable.get())->id();
    glUseProgram(program);
    RETURN_IF_ERROR(Launch(program, *launch, moved));
  }
  timer_.Mark(GlStageTimer::kComputed);
  Download(download_.id(), moved.output);
  timer_.Mark(GlStageTimer::kDownloaded);
  glFinish();

  RunReport report = timer_.Read();
  report.launches = static_cast<int>(dispatches.size());
  RETURN_IF_ERROR(context_->Check());  // Else the buffer may hold an earlier round's bytes.
  RETURN_IF_ERROR(
      download_.Access(moved.output, [&](std::byte* arena) { round.ReadOutput(arena); }));
  RETURN_IF_ERROR(context_->Check());  // A reset takes the contents of mapped buffers too.
  return Landing([report] { return report; });
}

// The next round reports any error.
void GlesGpu::Rest() {
  if (!std::exchange(grown_, false) || !context_->MakeCurrent().ok()) return;
  Forget();
  Reserve({1, 1, 1});
  for (GlStaging* staging : {&upload_, &download_}) {
    staging->Forget();
    staging->Reserve(1);
  }
}

}  // namespace opserve
