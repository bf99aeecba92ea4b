// Copying an array. Memory moves in sectors of 32 bytes, however few of those a warp uses, and it
// is kept busy only by many bytes in flight.
#include "kernels/elementwise/elementwise.h"
#include "kernels/elementwise/formulas.h"
#include "lesson.cuh"

// Reads each element once. Neighbouring lanes read `stride` apart.
struct Strided {
  unsigned count, stride, offset;
  unsigned count_bits = std::countr_zero(count);

  __host__ __device__ unsigned operator()(unsigned i) const {
    const uint64_t far = uint64_t{i} * stride;  // each lap of the array starts one further on
    return (far + (far >> count_bits) + offset) & (count - 1);
  }
};

// Each of these steps is one to one, so this too reads each element once.
struct Shuffled {
  unsigned count;

  __host__ __device__ unsigned operator()(unsigned i) const {
    const unsigned mixed = i * 2654435761U & (count - 1);
    return (mixed ^ mixed >> 9) * 2246822519U & (count - 1);
  }
};

template <class Pattern>
__global__ void gather(const int* x, Pattern pattern, int* out) {
  out[thread_index()] = x[pattern(thread_index())];
}

template <class Word>
__global__ void copy_words(const void* x, void* out) {
  static_cast<Word*>(out)[thread_index()] = static_cast<const Word*>(x)[thread_index()];
}

int main(int argc, char** argv) {
  const unsigned side = choose_side(argc, argv), count = side * side;
  const auto values = whole_numbers<int>(count, 0, 1 << 30);
  const DeviceArray<int> x(values);

  const auto read_as = [&](const char* name, auto pattern) {
    std::vector<int> expected(count);
    for (unsigned i = 0; i < count; ++i) expected[i] = values[pattern(i)];
    const Ladder<int> ladder("access pattern", expected);
    ladder.climb(name,
                 [&] { gather<<<count / kBlock, kBlock>>>(x.data(), pattern, ladder.out.data()); });
  };
  read_as("random", Shuffled{count});
  read_as("stride 32", Strided{count, 32, 0});
  read_as("stride 8", Strided{count, 8, 0});
  read_as("stride 2", Strided{count, 2, 0});
  read_as("offset by one", Strided{count, 1, 1});
  read_as("coalesced", Strided{count, 1, 0});

  const Ladder<int> ladder("width of a load", values);
  const auto copy_by = [&](const char* name, size_t bytes, auto kernel) {
    ladder.climb(
        name, [&] { kernel<<<x.bytes() / bytes / kBlock, kBlock>>>(x.data(), ladder.out.data()); });
  };
  copy_by("1 byte", 1, copy_words<char>);
  copy_by("4 bytes", 4, copy_words<int>);
  copy_by("16 bytes", 16, copy_words<int4>);

  library::elementwise::Map<1> map;
  map.dtype = library::DType::kInt32;
  map.inputs[0] = {x.data(), map.dtype, {}};
  map.layout = line<1>(count, {1});
  map.outs[0] = {ladder.out.data(), map.dtype};
  ladder.climb("cudacourse", [&] {
    check(library::elementwise::GpuMap<library::elementwise::Copy>::run(map, {}, nullptr));
  });
}
