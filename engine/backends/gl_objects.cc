#include "engine/backends/gl_objects.h"

#include <algorithm>

#include "engine/status.h"

namespace opserve {
namespace {

constexpr std::string_view kTimerExtension = "GL_EXT_disjoint_timer_query";

std::string LogOf(GLuint object, decltype(glGetShaderInfoLog)* get_log) {
  std::string log(4096, '\0');
  GLsizei length = 0;
  get_log(object, static_cast<GLsizei>(log.size()), &length, log.data());
  return log.substr(0, length);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Gpu::Executable>> GlProgram::Link(
    const EglContext& context, std::initializer_list<Shader> shaders) {
  const GLuint program = glCreateProgram();
  std::string log;
  for (const auto& [stage, source] : shaders) {
    const GLuint shader = glCreateShader(stage);
    const char* text = source.c_str();
    glShaderSource(shader, 1, &text, nullptr);
    glCompileShader(shader);
    log += LogOf(shader, glGetShaderInfoLog);
    glAttachShader(program, shader);
    glDeleteShader(shader);  // It lives on with the program.
  }
  glLinkProgram(program);
  GLint linked = GL_FALSE;
  glGetProgramiv(program, GL_LINK_STATUS, &linked);
  glFinish();  // Only then may another context use it.
  absl::Status status = TakeGlError();
  if (status.ok() && linked == GL_TRUE) return std::make_unique<GlProgram>(context, program);
  if (status.ok()) status = absl::InternalError(log + LogOf(program, glGetProgramInfoLog));
  glDeleteProgram(program);
  return status;
}

GlProgram::~GlProgram() {
  if (context_.MakeCurrent().ok()) glDeleteProgram(id_);
}

GlStaging::GlStaging(GLbitfield access)
    : access_(access),
      buffer_storage_(
          GlExtension<PFNGLBUFFERSTORAGEEXTPROC>("GL_EXT_buffer_storage", "glBufferStorageEXT")) {}

void GlStaging::Reserve(size_t bytes) {
  if (bytes <= capacity_) return;
  const auto capacity = static_cast<GLsizeiptr>(ArenaCapacity(bytes));
  glDeleteBuffers(1, &id_);
  glGenBuffers(1, &id_);
  glBindBuffer(GL_COPY_READ_BUFFER, id_);
  if (buffer_storage_ != nullptr) {
    const GLbitfield flags = access_ | GL_MAP_PERSISTENT_BIT_EXT | GL_MAP_COHERENT_BIT_EXT;
    buffer_storage_(GL_COPY_READ_BUFFER, capacity, nullptr, flags | GL_CLIENT_STORAGE_BIT_EXT);
    mapped_ = glMapBufferRange(GL_COPY_READ_BUFFER, 0, capacity, flags);
  } else {
    glBufferData(GL_COPY_READ_BUFFER, capacity, nullptr,
                 access_ == GL_MAP_READ_BIT ? GL_STREAM_READ : GL_STREAM_DRAW);
  }
  capacity_ = BoundBufferSize(GL_COPY_READ_BUFFER);
}

absl::Status GlStaging::Access(size_t bytes, absl::FunctionRef<void(std::byte*)> use) {
  if (mapped_ != nullptr) {
    use(static_cast<std::byte*>(mapped_));
    return absl::OkStatus();
  }
  glBindBuffer(GL_COPY_READ_BUFFER, id_);
  void* data = glMapBufferRange(GL_COPY_READ_BUFFER, 0, static_cast<GLsizeiptr>(bytes), access_);
  RETURN_IF_ERROR(TakeGlError());  // If the binding failed, that was another buffer.
  if (data != nullptr) {
    use(static_cast<std::byte*>(data));
    if (glUnmapBuffer(GL_COPY_READ_BUFFER) == GL_TRUE) return absl::OkStatus();
  }
  return absl::UnavailableError("the driver lost a mapped buffer");
}

size_t BoundBufferSize(GLenum target) {
  GLint64 size = 0;
  glGetBufferParameteri64v(target, GL_BUFFER_SIZE, &size);
  return size;
}

GlStageTimer::GlStageTimer()
    : query_counter_(GlExtension<PFNGLQUERYCOUNTEREXTPROC>(kTimerExtension, "glQueryCounterEXT")),
      get_result_(GlExtension<PFNGLGETQUERYOBJECTUI64VEXTPROC>(kTimerExtension,
                                                               "glGetQueryObjectui64vEXT")) {
  GLint bits = 0;  // The extension allows a driver to have no timestamps.
  if (query_counter_ != nullptr) glGetQueryiv(GL_TIMESTAMP_EXT, GL_QUERY_COUNTER_BITS_EXT, &bits);
  if (bits == 0) query_counter_ = nullptr;
  glGenQueries(queries_.size(), queries_.data());
}

void GlStageTimer::Mark(Moment moment) {
  if (moment == kStart) start_ = Clock::now();
  if (query_counter_ != nullptr) query_counter_(queries_[moment], GL_TIMESTAMP_EXT);
}

RunReport GlStageTimer::Read() {
  const RunReport by_host = {.compute = Clock::now() - start_};
  if (query_counter_ == nullptr) return by_host;
  std::array<GLuint64, 4> at{};
  for (size_t i = 0; i < at.size(); ++i) get_result_(queries_[i], GL_QUERY_RESULT, &at[i]);
  if (GlInteger(GL_GPU_DISJOINT_EXT) != 0 || !std::ranges::is_sorted(at)) return by_host;
  const auto until = [&](Moment end) { return std::chrono::nanoseconds(at[end] - at[end - 1]); };
  return {until(kUploaded), until(kComputed), until(kDownloaded)};
}

}  // namespace opserve
