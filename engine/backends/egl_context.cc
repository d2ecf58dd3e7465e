#include "engine/backends/egl_context.h"

#include <EGL/eglext.h>

#include <array>

#include "engine/status.h"

namespace opserve {
namespace {

absl::Status EglFailure(std::string_view what) {
  return Error(absl::StatusCode::kUnavailable, "{} (EGL error {:#x})", what, eglGetError());
}

bool Offers(EGLDisplay display, std::string_view extension) {
  const char* extensions = eglQueryString(display, EGL_EXTENSIONS);
  return extensions != nullptr && HasWord(extensions, extension);
}

}  // namespace

std::vector<EGLDisplay> FindEglDisplays() {
  const auto get_display = reinterpret_cast<PFNEGLGETPLATFORMDISPLAYEXTPROC>(
      eglGetProcAddress("eglGetPlatformDisplayEXT"));
  const auto query_devices =
      reinterpret_cast<PFNEGLQUERYDEVICESEXTPROC>(eglGetProcAddress("eglQueryDevicesEXT"));

  std::vector<EGLDisplay> displays;
  std::array<EGLDeviceEXT, 64> devices{};
  EGLint count = 0;
  const auto has_platform = [&](std::string_view platform) {
    return get_display != nullptr && Offers(EGL_NO_DISPLAY, platform);
  };
  if (has_platform("EGL_EXT_platform_device") && query_devices != nullptr &&
      query_devices(devices.size(), devices.data(), &count) == EGL_TRUE) {
    for (EGLint i = 0; i < count; ++i) {
      displays.push_back(get_display(EGL_PLATFORM_DEVICE_EXT, devices[i], nullptr));
    }
  }
  if (displays.empty()) {
    displays.push_back(
        has_platform("EGL_MESA_platform_surfaceless")
            ? get_display(EGL_PLATFORM_SURFACELESS_MESA, EGL_DEFAULT_DISPLAY, nullptr)
            : eglGetDisplay(EGL_DEFAULT_DISPLAY));
  }
  std::erase(displays, EGL_NO_DISPLAY);
  return displays;
}

absl::StatusOr<std::unique_ptr<EglContext>> EglContext::Create(EGLDisplay display,
                                                               EGLContext share) {
  // A display is shared by all its contexts, so it is never terminated.
  if (eglInitialize(display, nullptr, nullptr) == EGL_FALSE) {
    return EglFailure(
        "the driver does not start; check that this user can open the GPU's files in /dev");
  }
  constexpr std::array<EGLint, 5> kConfig = {EGL_RENDERABLE_TYPE, EGL_OPENGL_ES3_BIT,
                                             EGL_SURFACE_TYPE, 0, EGL_NONE};
  const bool hears_of_resets = Offers(display, "EGL_EXT_create_context_robustness");
  const std::array<EGLint, 5> attributes = {
      EGL_CONTEXT_CLIENT_VERSION, 3,
      hears_of_resets ? EGL_CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY_EXT : EGL_NONE,
      EGL_LOSE_CONTEXT_ON_RESET_EXT, EGL_NONE};
  EGLConfig config = nullptr;
  EGLint configs = 0;
  if (eglGetError() != EGL_SUCCESS || eglBindAPI(EGL_OPENGL_ES_API) == EGL_FALSE ||
      eglChooseConfig(display, kConfig.data(), &config, 1, &configs) == EGL_FALSE || configs == 0) {
    return EglFailure("the driver offers no OpenGL ES 3.0; update it");
  }
  EGLContext created = eglCreateContext(display, config, share, attributes.data());
  if (created == EGL_NO_CONTEXT) return EglFailure("the driver makes no OpenGL ES 3.0 context");

  std::unique_ptr<EglContext> context(new EglContext(display, created));
  RETURN_IF_ERROR(context->MakeCurrent());
  if (hears_of_resets) {
    auto& get = context->get_reset_status_;
    get = GlExtension<ResetQuery>("GL_KHR_robustness", "glGetGraphicsResetStatusKHR");
    if (!get) get = GlExtension<ResetQuery>("GL_EXT_robustness", "glGetGraphicsResetStatusEXT");
  }
  // One that is lost already shows no extensions, so Check could not tell.
  if (GlString(GL_VERSION).empty()) return absl::UnavailableError("a new context does not answer");
  return context;
}

EglContext::~EglContext() {
  if (eglGetCurrentContext() == context_) {
    eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
  }
  eglDestroyContext(display_, context_);
}

absl::Status EglContext::MakeCurrent() const {
  if (eglGetCurrentContext() == context_ ||
      eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, context_) == EGL_TRUE) {
    return absl::OkStatus();
  }
  return EglFailure("the driver cannot use a context without a window; update it");
}

absl::Status EglContext::Check() const {
  // Of the EGL calls that need no window, only this one reports a lost context.
  const bool lost =
      get_reset_status_ != nullptr
          ? get_reset_status_() != GL_NO_ERROR
          : eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, context_) == EGL_FALSE;
  return lost ? absl::UnavailableError("the GPU was reset, and the context is lost")
              : TakeGlError();
}

std::string GlString(GLenum name) {
  const GLubyte* text = glGetString(name);
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

GLint GlInteger(GLenum name) {
  GLint value = 0;
  glGetIntegerv(name, &value);
  return value;
}

GLint GlFirstInteger(GLenum name) {
  GLint value = 0;
  glGetIntegeri_v(name, 0, &value);
  return value;
}

absl::Status TakeGlError() {
  const GLenum error = glGetError();
  if (error == GL_NO_ERROR) return absl::OkStatus();
  // A driver may keep a flag for each kind of error, and a lost context never runs out of them.
  for (int flags = 0; flags < 8; ++flags) glGetError();
  return Error(absl::StatusCode::kUnavailable, "OpenGL ES error {:#x}{}", error,
               error == GL_OUT_OF_MEMORY ? " (out of memory)" : "");
}

}  // namespace opserve
