#include "ops/evolve/cuda_compile.h"

#include <c10/util/Exception.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/hash.h>
#include <nvrtc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <vector>

#include "evolve_headers.h"  // kHeaderNames and kHeaderTexts, from the build

namespace cudacourse::ops {
namespace {

namespace fs = std::filesystem;

// Empty if there is to be no cache.
fs::path cache_folder() {
  if (const char* named = std::getenv("CUDACOURSE_CACHE")) return named;
  const char* caches = std::getenv("XDG_CACHE_HOME");
  if (caches != nullptr && *caches == '/') return fs::path(caches) / "cudacourse";
  const char* home = std::getenv("HOME");
  return home != nullptr && *home == '/' ? fs::path(home) / ".cache/cudacourse" : fs::path();
}

// A file in the cache is the digest of its name and its code, and then the code.
std::string digest(const fs::path& file, const std::string& code) {
  return c10::sha1(file.filename().string() + code).str();
}

// Empty if the file is missing or damaged, or if someone else could have written it.
std::string read_cached(const fs::path& file) {
  struct stat facts{};
  if (lstat(file.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode)) return {};
  if (facts.st_uid != geteuid() || (facts.st_mode & (S_IWGRP | S_IWOTH)) != 0) return {};
  std::ifstream stream(file, std::ios::binary);
  std::string expected;
  std::getline(stream, expected);
  std::string code(std::istreambuf_iterator<char>(stream), {});
  return digest(file, code) == expected ? code : std::string();
}

// Others see the whole file or none. If this fails, the next process compiles again.
void write_cached(const fs::path& file, const std::string& code) {
  std::error_code ignored;
  if (fs::create_directories(file.parent_path(), ignored))
    fs::permissions(file.parent_path(), fs::perms::owner_all, ignored);
  std::string draft = file.string() + ".XXXXXX";
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) return;
  const std::string content = digest(file, code) + "\n" + code;
  const bool is_whole = write(descriptor, content.data(), content.size()) == std::ssize(content);
  if (close(descriptor) == 0 && is_whole) fs::rename(draft, file, ignored);
  fs::remove(draft, ignored);
}

void check(nvrtcResult result, const std::string& log = "") {
  TORCH_CHECK(result == NVRTC_SUCCESS, "cudacourse::evolve: NVRTC could not compile a kernel (",
              nvrtcGetErrorString(result), ") ", log);
}

std::string run_nvrtc(const std::string& source, c10::ArrayRef<const char*> options) {
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "evolve.cu", kHeaderNames.size(),
                           kHeaderTexts.data(), kHeaderNames.data()));
  const auto destroy = c10::make_scope_exit([&] { nvrtcDestroyProgram(&program); });
  const auto fetch = [&](auto get_size, auto get) {
    size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
  };
  const nvrtcResult result =
      nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  check(result, fetch(nvrtcGetProgramLogSize, nvrtcGetProgramLog));
  return fetch(nvrtcGetCUBINSize, nvrtcGetCUBIN);
}

}  // namespace

std::string compile_kernel(const std::string& source, int capability) {
  int major = 0;
  int minor = 0;
  check(nvrtcVersion(&major, &minor));
  const std::string architecture = c10::str("-arch=sm_", capability);
  // The planner has fused the products that are to be, alike in every kernel.
  std::vector options = {architecture.c_str(), "-std=c++20", "-default-device", "-fmad=false"};
  // From 12.9, NVRTC has a cache under ~/.nv, which would stay on when ours is turned off.
  if (std::pair(major, minor) >= std::pair(12, 9)) options.push_back("-no-cache");
  const fs::path folder = cache_folder();
  if (folder.empty()) return run_nvrtc(source, options);

  const std::string key =
      c10::str(major, ".", minor, c10::Join(" ", options), c10::Join("", kHeaderTexts), source);
  const fs::path file = folder / (c10::sha1(key).str() + ".kernel");
  std::string code = read_cached(file);
  if (code.empty()) write_cached(file, code = run_nvrtc(source, options));
  return code;
}

}  // namespace cudacourse::ops
