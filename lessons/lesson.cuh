// What the lessons share: device memory, inputs, and a ladder. Its rungs are ever faster ways to
// one result, and each is checked and timed.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <source_location>
#include <string>
#include <utility>
#include <vector>

#include "kernels/common/dtype.h"
#include "kernels/common/layout.h"

namespace library = cudacourse::kernels;

constexpr int kWarp = 32;
constexpr int kBlock = 256;
constexpr int kWarps = kBlock / kWarp;
constexpr unsigned kAllLanes = 0xffffffff;

[[noreturn]] inline void fail(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  std::exit(1);
}

// Ends the lesson with a note and no error, where the machine lacks something optional.
[[noreturn]] inline void skip(const char* reason) {
  std::printf("Skipped: %s\n", reason);
  std::exit(0);
}

inline void check(cudaError_t error, std::source_location at = std::source_location::current()) {
  if (error == cudaSuccess) return;
  fail(std::string(at.file_name()) + ":" + std::to_string(at.line()) + ": " +
       cudaGetErrorString(error));
}

// The one argument, if given, is the side of the problem: it has side * side elements.
inline int choose_side(int argc, char** argv) {
  const int side = argc > 1 ? std::atoi(argv[1]) : 8192;
  if (argc > 2 || side < 64 || side > 16384 || (side & (side - 1)) != 0) {
    fail(std::string("usage: ") + argv[0] + " [SIDE], a power of two from 64 to 16384");
  }
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) fail("This lesson needs a GPU.");
  return side;
}

inline cudaDeviceProp properties() {
  cudaDeviceProp found{};
  check(cudaGetDeviceProperties(&found, 0));
  return found;
}

// Enough blocks to fill the device several times, for kernels that stride over their input.
inline int many_blocks() {
  static const int blocks = 16 * properties().multiProcessorCount;
  return blocks;
}

inline __device__ int thread_index() {
  return blockIdx.x * blockDim.x + threadIdx.x;
}

inline __device__ int thread_count() {
  return gridDim.x * blockDim.x;
}

// Small whole numbers, whose sums are exact in any order.
template <class T>
std::vector<T> whole_numbers(int count, int least, int most) {
  static std::minstd_rand engine;
  std::vector<T> values(count);
  for (T& value : values)
    value = static_cast<T>(least + static_cast<int>(engine() % (most - least + 1)));
  return values;
}

// How the library describes `count` evenly spaced things.
template <int N>
library::Layout<N> line(int64_t count, std::array<int64_t, N> strides) {
  return {1, count, {library::Divider(count)}, {strides}};
}

template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(size_t count) : count_(count) { check(cudaMalloc(&data_, bytes())); }
  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) {
    check(cudaMemcpy(data_, values.data(), bytes(), cudaMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data_); }

  T* data() const { return data_; }
  size_t bytes() const { return count_ * sizeof(T); }
  void fill_bytes(int value) const { check(cudaMemsetAsync(data_, value, bytes())); }

  std::vector<T> read() const {
    std::vector<T> values(count_);
    check(cudaMemcpy(values.data(), data_, bytes(), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  size_t count_;
  T* data_ = nullptr;
};

// The microseconds that the work which `run` queues takes on a stream.
inline float time_on(cudaStream_t stream, const std::function<void()>& run) {
  cudaEvent_t start, end;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&end));
  check(cudaEventRecord(start, stream));
  run();
  check(cudaGetLastError());
  check(cudaEventRecord(end, stream));
  check(cudaDeviceSynchronize());
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start, end));
  check(cudaEventDestroy(start));
  check(cudaEventDestroy(end));
  return 1000 * milliseconds;
}

struct RungOptions {
  std::function<void()> collect{};  // brings a result that lies elsewhere to `out`
  bool any_order = false;
  double tolerance = 0;
  cudaStream_t timed = nullptr;  // the default stream also waits for all others
};

// Several ways to one result. Each prints the title, its name and its median time in microseconds.
template <class T>
class Ladder {
 public:
  Ladder(std::string title, std::vector<T> expected)
      : out(expected.size()), title_(std::move(title)), expected_(std::move(expected)) {}

  void climb(const std::string& name, const std::function<void()>& run,
             const RungOptions& options = {}) const {
    out.fill_bytes(0xff);  // so that the last rung's result cannot pass for this one's
    time_on(options.timed, run);
    if (options.collect) options.collect();
    std::vector<T> found = out.read(), wanted = expected_;
    if (options.any_order) {
      std::sort(found.begin(), found.end());
      std::sort(wanted.begin(), wanted.end());
    }
    const auto close = [&](double a, double b) { return std::abs(a - b) <= options.tolerance; };
    if (!std::equal(found.begin(), found.end(), wanted.begin(), close)) {
      fail(title_ + ", " + name + ": the result is wrong");
    }

    std::array<float, 7> times{};
    for (float& time : times) time = time_on(options.timed, run);
    std::sort(times.begin(), times.end());
    std::printf("%s\t%s\t%.1f\n", title_.c_str(), name.c_str(), times[times.size() / 2]);
  }

  const DeviceArray<T> out;

 private:
  std::string title_;
  std::vector<T> expected_;
};
