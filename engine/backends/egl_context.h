// Headless OpenGL ES contexts.
#pragma once

#define EGL_NO_X11
#include <EGL/egl.h>
#include <GLES3/gl31.h>
#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/backends/device_names.h"

namespace opserve {

// One for each EGL device; or, where EGL does not list devices, the surfaceless or default display.
std::vector<EGLDisplay> FindEglDisplays();

// A context of ES 3.0 or later, with no surface. It belongs to the thread that created it.
class EglContext {
 public:
  // Leaves the new context current.
  static absl::StatusOr<std::unique_ptr<EglContext>> Create(EGLDisplay display,
                                                            EGLContext share = EGL_NO_CONTEXT);

  // The same, for another thread that shares this context's objects.
  absl::StatusOr<std::unique_ptr<EglContext>> CreateSibling() const {
    return Create(display_, context_);
  }

  EglContext(const EglContext&) = delete;
  EglContext& operator=(const EglContext&) = delete;
  ~EglContext();  // Frees all the context's objects.

  // Cheap if it is current already. One thread may own several contexts.
  absl::Status MakeCurrent() const;

  // Whether the commands so far took effect: a lost context ignores them, and need not raise an
  // error. The context must be current. After a failure, which is told once, it is of no more use.
  absl::Status Check() const;

 private:
  using ResetQuery = GLenum (*)();

  EglContext(EGLDisplay display, EGLContext context) : display_(display), context_(context) {}

  EGLDisplay display_;
  EGLContext context_;
  ResetQuery get_reset_status_ = nullptr;
};

// These ask the current context.
std::string GlString(GLenum name);
GLint GlInteger(GLenum name);
GLint GlFirstInteger(GLenum name);  // Of an indexed limit.
absl::Status TakeGlError();

// The function, if the current context has `extension`; else null.
template <typename Function>
Function GlExtension(std::string_view extension, const char* name) {
  if (!HasWord(GlString(GL_EXTENSIONS), extension)) return nullptr;
  return reinterpret_cast<Function>(eglGetProcAddress(name));
}

}  // namespace opserve
