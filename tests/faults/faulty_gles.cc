// Each EGL and OpenGL ES function that the engine calls, and how it may fail.
#define EGL_EGLEXT_PROTOTYPES
#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GLES3/gl31.h>
#include <dlfcn.h>

// After gl31.h, which it extends.
#include <GLES2/gl2ext.h>

#include <atomic>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "tests/faults/interpose.h"

namespace opserve::faults {
namespace {

using enum Kind;

// A lost one is as quiet as EXT_robustness lets it be. It raises no error, and tells of the reset
// once, if it was asked to. If it was not, only eglMakeCurrent tells.
struct Context {
  std::shared_ptr<std::atomic<bool>> lost =
      std::make_shared<std::atomic<bool>>();  // With siblings.
  bool notifies = false;
  bool notified = false;
  GLenum error = GL_NO_ERROR;
};

thread_local EGLint egl_error = EGL_SUCCESS;

Context& StateOf(EGLContext context) {
  static std::mutex mutex;
  static auto& contexts = *new std::map<EGLContext, Context>;
  const std::lock_guard lock(mutex);
  return contexts[context];
}

Context& Current() {
  static const auto current = REAL(eglGetCurrentContext);
  return StateOf(current());
}

template <typename Result, typename... Args>
Result Sure(const char* name, Result (*real)(Args...), Args... args) {
  Enter(name, {});
  return real(args...);
}

template <typename Result, typename... Args>
Result Egl(const char* name, Result (*real)(Args...), Args... args) {
  egl_error = Enter(name, {kOutOfMemory}) == kNone ? EGL_SUCCESS : EGL_BAD_ALLOC;
  return egl_error == EGL_SUCCESS ? real(args...) : Result();
}

EGLint GetEglError(const char* name, decltype(eglGetError)* real) {
  const EGLint error = Sure(name, real);
  return egl_error != EGL_SUCCESS ? std::exchange(egl_error, EGL_SUCCESS) : error;
}

const char* QueryString(const char* name, decltype(eglQueryString)* real, EGLDisplay display,
                        EGLint which) {
  const char* text = Egl(name, real, display, which);
  return text != nullptr && display != EGL_NO_DISPLAY && ExtensionsAreHidden() ? "" : text;
}

EGLContext CreateContext(const char* name, decltype(eglCreateContext)* real, EGLDisplay display,
                         EGLConfig config, EGLContext share, const EGLint* attributes) {
  EGLContext created = Egl(name, real, display, config, share, attributes);
  if (created == EGL_NO_CONTEXT) return created;
  Context& context = StateOf(created) = {};
  if (share != EGL_NO_CONTEXT) context.lost = StateOf(share).lost;
  for (; *attributes != EGL_NONE; attributes += 2) {
    context.notifies |= attributes[1] == EGL_LOSE_CONTEXT_ON_RESET_EXT;
  }
  return created;
}

EGLBoolean MakeCurrent(const char* name, decltype(eglMakeCurrent)* real, EGLDisplay display,
                       EGLSurface draw, EGLSurface read, EGLContext context) {
  if (const Context& state = StateOf(context); *state.lost && !state.notifies) {
    egl_error = EGL_CONTEXT_LOST;
    return EGL_FALSE;
  }
  return Egl(name, real, display, draw, read, context);
}

// Extensions' functions must be wrapped too.
auto GetProcAddress(const char* /*name*/, decltype(eglGetProcAddress)* real, const char* wanted) {
  void* const wrapper = dlsym(RTLD_DEFAULT, wanted);
  if (wrapper == nullptr) std::abort();
  return real(wanted) != nullptr ? reinterpret_cast<decltype(real(wanted))>(wrapper) : nullptr;
}

bool TakesEffect(const char* name, std::initializer_list<Kind> kinds) {
  const Kind kind = Enter(name, kinds);
  Context& context = Current();
  if (kind == kOutOfMemory) context.error = GL_OUT_OF_MEMORY;
  if (kind == kLostContext) *context.lost = true;
  return kind == kNone && !*context.lost;
}

template <typename Result, typename... Args>
Result Gl(const char* name, Result (*real)(Args...), Args... args) {
  return TakesEffect(name, {kOutOfMemory, kLostContext}) ? real(args...) : Result();
}

// For a call whose failure shows only in a status that it leaves or returns.
template <typename Result, typename... Args>
Result GlWithStatus(const char* name, Result (*real)(Args...), Args... args) {
  return TakesEffect(name, {kOutOfMemory, kFailsLater, kLostContext}) ? real(args...) : Result();
}

const GLubyte* GetString(const char* name, decltype(glGetString)* real, GLenum which) {
  const GLubyte* text = Gl(name, real, which);
  return which == GL_EXTENSIONS && ExtensionsAreHidden() ? reinterpret_cast<const GLubyte*>("")
                                                         : text;
}

GLenum GetError(const char* name, decltype(glGetError)* real) {
  GLenum& error = Current().error;
  return error != GL_NO_ERROR ? std::exchange(error, GL_NO_ERROR) : Sure(name, real);
}

GLenum GetResetStatus(const char* name, GLenum (*real)()) {
  Context& context = Current();
  const bool tells = *context.lost && context.notifies && !std::exchange(context.notified, true);
  return tells ? GL_UNKNOWN_CONTEXT_RESET_EXT : Sure(name, real);
}

}  // namespace
}  // namespace opserve::faults

WRAP(eglBindAPI, 1, Egl)
WRAP(eglChooseConfig, 5, Egl)
WRAP(eglCreateContext, 4, CreateContext)
WRAP(eglDestroyContext, 2, Egl)
WRAP(eglGetCurrentContext, 0, Sure)
WRAP(eglGetDisplay, 1, Egl)
WRAP(eglGetError, 0, GetEglError)
WRAP(eglGetPlatformDisplayEXT, 3, Egl)
WRAP(eglGetProcAddress, 1, GetProcAddress)
WRAP(eglInitialize, 3, Egl)
WRAP(eglMakeCurrent, 4, MakeCurrent)
WRAP(eglQueryDevicesEXT, 3, Egl)
WRAP(eglQueryString, 2, QueryString)

WRAP(glAttachShader, 2, Gl)
WRAP(glBindBuffer, 2, Gl)
WRAP(glBindBufferRange, 5, Gl)
WRAP(glBindFramebuffer, 2, Gl)
WRAP(glBindTexture, 2, Gl)
WRAP(glBufferData, 4, Gl)
WRAP(glBufferStorageEXT, 4, Gl)
WRAP(glCompileShader, 1, GlWithStatus)
WRAP(glCopyBufferSubData, 5, Gl)
WRAP(glCreateProgram, 0, Gl)
WRAP(glCreateShader, 1, Gl)
WRAP(glDeleteBuffers, 2, Gl)
WRAP(glDeleteProgram, 1, Gl)
WRAP(glDeleteShader, 1, Gl)
WRAP(glDispatchCompute, 3, Gl)
WRAP(glDrawArrays, 3, Gl)
WRAP(glFinish, 0, Gl)
WRAP(glFramebufferTexture2D, 5, Gl)
WRAP(glGenBuffers, 2, Gl)
WRAP(glGenFramebuffers, 2, Gl)
WRAP(glGenQueries, 2, Gl)
WRAP(glGenTextures, 2, Gl)
WRAP(glGetBufferParameteri64v, 3, Gl)
WRAP(glGetError, 0, GetError)
WRAP(glGetGraphicsResetStatusEXT, 0, GetResetStatus)
WRAP(glGetGraphicsResetStatusKHR, 0, GetResetStatus)
WRAP(glGetInteger64v, 2, Gl)
WRAP(glGetIntegeri_v, 3, Gl)
WRAP(glGetIntegerv, 2, Gl)
WRAP(glGetProgramInfoLog, 4, Gl)
WRAP(glGetProgramiv, 3, Gl)
WRAP(glGetQueryObjectui64vEXT, 3, Gl)
WRAP(glGetQueryiv, 3, Gl)
WRAP(glGetShaderInfoLog, 4, Gl)
WRAP(glGetString, 1, GetString)
WRAP(glGetUniformLocation, 2, Gl)
WRAP(glLinkProgram, 1, GlWithStatus)
WRAP(glMapBufferRange, 4, Gl)
WRAP(glMemoryBarrier, 1, Gl)
WRAP(glQueryCounterEXT, 2, Gl)
WRAP(glReadPixels, 7, Gl)
WRAP(glShaderSource, 4, Gl)
WRAP(glTexImage2D, 9, Gl)
WRAP(glTexParameteri, 3, Gl)
WRAP(glTexSubImage2D, 9, Gl)
WRAP(glUniform1i, 2, Gl)
WRAP(glUnmapBuffer, 1, GlWithStatus)
WRAP(glUseProgram, 1, Gl)
WRAP(glViewport, 4, Gl)
