// Work in one stream runs in order, and work in different streams may overlap. The host only queues
// it.
#include "lesson.cuh"

constexpr int kStreams = 3;
constexpr int kChunks = 16;
constexpr int kLaunches = 500;

__global__ void add_one(const int* x, int* out) {
  out[thread_index()] = x[thread_index()] + 1;
}

__global__ void spin(long long clocks) {
  for (const long long start = clock64(); clock64() - start < clocks;) {
  }
}

struct Stream {
  explicit Stream(int priority = 0) {
    check(cudaStreamCreateWithPriority(&handle, cudaStreamDefault, priority));
  }
  Stream(const Stream&) = delete;
  ~Stream() { cudaStreamDestroy(handle); }

  cudaStream_t handle = nullptr;
};

// The device can reach pinned memory by itself. The driver copies pageable memory through a
// pinned buffer.
struct Pinned {
  explicit Pinned(const std::vector<int>& values) {
    check(cudaMallocHost(&data, values.size() * sizeof(int)));
    std::copy(values.begin(), values.end(), data);
  }
  Pinned(const Pinned&) = delete;
  ~Pinned() { cudaFreeHost(data); }

  int* data = nullptr;
};

void copy(int* to, const int* from, int count, cudaStream_t stream = nullptr) {
  check(cudaMemcpyAsync(to, from, count * sizeof(int), cudaMemcpyDefault, stream));
}

void round_trips(int count) {
  std::vector<int> values = whole_numbers<int>(count, 0, 999), expected = values, pageable(count);
  for (int& value : expected) ++value;
  const Pinned source(values), target(pageable);
  const DeviceArray<int> staged(count);
  const Ladder<int> ladder("there and back", expected);
  const auto trip = [&](const int* from, int* to, int first, int length, cudaStream_t stream) {
    int* part = staged.data() + first;
    copy(part, from + first, length, stream);
    add_one<<<length / kBlock, kBlock, 0, stream>>>(part, part);
    copy(to + first, part, length, stream);
  };
  const auto rung = [&](const char* name, int* result, const std::function<void()>& run) {
    std::fill_n(result, count, 0);
    ladder.climb(name, run, {.collect = [&] { copy(ladder.out.data(), result, count); }});
  };

  rung("pageable", pageable.data(),
       [&] { trip(values.data(), pageable.data(), 0, count, nullptr); });
  rung("pinned, one stream", target.data,
       [&] { trip(source.data, target.data, 0, count, nullptr); });
  rung("zero-copy", target.data,
       [&] { add_one<<<count / kBlock, kBlock>>>(source.data, target.data); });
  // One chunk goes up while another comes down.
  const std::array<Stream, kStreams> streams;
  rung("pinned, three streams", target.data, [&] {
    for (int i = 0, length = count / kChunks; i < kChunks; ++i) {
      trip(source.data, target.data, i * length, length, streams[i % kStreams].handle);
    }
  });
}

// A priority stops no block that is running. It decides whose block starts next.
void priorities() {
  int least = 0, greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  const DeviceArray<int> zeros(std::vector<int>(kBlock, 0));
  const Ladder<int> ladder("a small kernel behind a large one", std::vector<int>(kBlock, 1));
  for (const bool urgent : {false, true}) {
    const Stream large(least), small(urgent ? greatest : least);
    const auto run = [&] {
      spin<<<16 * many_blocks(), kBlock, 0, large.handle>>>(100'000);
      add_one<<<1, kBlock, 0, small.handle>>>(zeros.data(), ladder.out.data());
    };
    ladder.climb(urgent ? "higher priority" : "same priority", run, {.timed = small.handle});
  }
}

// A callback runs on a thread of the driver's, in stream order. It must not call CUDA.
void host_steps() {
  constexpr int kRounds = 50;
  const Pinned counters(std::vector<int>(kBlock, 0));
  const Ladder<int> ladder("device and host in turn", std::vector<int>(kBlock, 2 * kRounds));
  const cudaHostFn_t on_host = [](void* data) {
    for (int i = 0; i < kBlock; ++i) ++static_cast<int*>(data)[i];
  };
  const auto rung = [&](const char* name, const std::function<void()>& host_step) {
    ladder.climb(name, [&] {
      std::fill_n(counters.data, kBlock, 0);
      for (int round = 0; round < kRounds; ++round) {
        add_one<<<1, kBlock>>>(counters.data, counters.data);
        host_step();
      }
      copy(ladder.out.data(), counters.data, kBlock);
    });
  };
  rung("the caller waits", [&] {
    check(cudaStreamSynchronize(nullptr));
    on_host(counters.data);
  });
  rung("host callback", [&] { check(cudaLaunchHostFunc(nullptr, on_host, counters.data)); });
}

// Small kernels finish sooner than the host can launch them. A graph launches them all at once.
void graph_replay() {
  const Stream stream;
  const Ladder<int> ladder("500 small kernels", std::vector<int>(kBlock, kLaunches));
  const auto launch_all = [&] {
    int* counters = ladder.out.data();
    check(cudaMemsetAsync(counters, 0, ladder.out.bytes(), stream.handle));
    for (int i = 0; i < kLaunches; ++i)
      add_one<<<1, kBlock, 0, stream.handle>>>(counters, counters);
  };
  ladder.climb("launches", launch_all);

  cudaGraph_t graph;
  cudaGraphExec_t replay;
  check(cudaStreamBeginCapture(stream.handle, cudaStreamCaptureModeGlobal));
  launch_all();
  check(cudaStreamEndCapture(stream.handle, &graph));
  check(cudaGraphInstantiate(&replay, graph));
  ladder.climb("graph replay", [&] { check(cudaGraphLaunch(replay, stream.handle)); });
  check(cudaGraphExecDestroy(replay));
  check(cudaGraphDestroy(graph));
}

int main(int argc, char** argv) {
  const int side = choose_side(argc, argv);
  round_trips(side * side);
  priorities();
  host_steps();
  graph_replay();
}
