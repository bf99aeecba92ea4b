// OpenGL with no display: a context from EGL, and a framebuffer that stands in for a window.
#pragma once

#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/gl.h>

#include "lesson.cuh"

// EGL lists its own devices, and CUDA can share only with a context on the same GPU.
inline EGLDisplay find_display() {
  const auto list =
      reinterpret_cast<PFNEGLQUERYDEVICESEXTPROC>(eglGetProcAddress("eglQueryDevicesEXT"));
  const auto ask = reinterpret_cast<PFNEGLQUERYDEVICEATTRIBEXTPROC>(
      eglGetProcAddress("eglQueryDeviceAttribEXT"));
  std::array<EGLDeviceEXT, 64> devices{};
  EGLint count = 0;
  if (list != nullptr && ask != nullptr) list(devices.size(), devices.data(), &count);
  for (int i = 0; i < count; ++i) {
    EGLAttrib cuda_device = -1;
    if (ask(devices[i], EGL_CUDA_DEVICE_NV, &cuda_device) && cuda_device == 0)
      return eglGetPlatformDisplay(EGL_PLATFORM_DEVICE_EXT, devices[i], nullptr);
  }
  skip("EGL does not list this GPU. It needs the graphics libraries of NVIDIA's driver.");
}

// A square of RGBA pixels, and a framebuffer to read or draw it through.
struct Picture {
  explicit Picture(int side) {
    glCreateTextures(GL_TEXTURE_2D, 1, &texture);
    glTextureStorage2D(texture, 1, GL_RGBA8, side, side);
    glCreateFramebuffers(1, &framebuffer);
    glNamedFramebufferTexture(framebuffer, GL_COLOR_ATTACHMENT0, texture, 0);
  }

  GLuint texture = 0;
  GLuint framebuffer = 0;
};

// This thread's OpenGL context while it lives. Destroying it frees its textures and buffers too.
class Context {
 public:
  Context() : display_(find_display()) {
    const EGLint version[] = {EGL_CONTEXT_MAJOR_VERSION, 4, EGL_CONTEXT_MINOR_VERSION, 5, EGL_NONE};
    const bool is_open = eglInitialize(display_, nullptr, nullptr) && eglBindAPI(EGL_OPENGL_API);
    const EGLContext context =
        is_open ? eglCreateContext(display_, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, version) : nullptr;
    if (context == nullptr || !eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, context))
      fail("EGL gave no OpenGL 4.5 context: error " + std::to_string(eglGetError()));
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() {
    eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    eglTerminate(display_);
  }

 private:
  EGLDisplay display_;
};

class Screen {
 public:
  explicit Screen(int side) : side_(side), image_(side), window_(side) {}

  // What the next frame shows, with its top row first.
  GLuint texture() const { return image_.texture; }

  void clear() const { glClearTexImage(texture(), 0, GL_RGBA, GL_UNSIGNED_BYTE, nullptr); }

  // From the host. While a GL_PIXEL_UNPACK_BUFFER is bound, `pixels` is an offset into that.
  void upload(const void* pixels) const {
    glTextureSubImage2D(texture(), 0, 0, 0, side_, side_, GL_RGBA, GL_UNSIGNED_BYTE, pixels);
  }

  // Returns when the frame is complete. A window counts its rows from the bottom.
  void show() const {
    glBlitNamedFramebuffer(image_.framebuffer, window_.framebuffer, 0, 0, side_, side_, 0, side_,
                           side_, 0, GL_COLOR_BUFFER_BIT, GL_NEAREST);
    glFinish();
    if (const GLenum error = glGetError()) fail("OpenGL error " + std::to_string(error));
  }

  // What the window shows, with its bottom row first.
  std::vector<uint32_t> read() const {
    std::vector<uint32_t> pixels(side_ * side_);
    glGetTextureImage(window_.texture, 0, GL_RGBA, GL_UNSIGNED_BYTE,
                      pixels.size() * sizeof(uint32_t), pixels.data());
    return pixels;
  }

 private:
  Context context_;
  int side_;
  Picture image_;
  Picture window_;
};
