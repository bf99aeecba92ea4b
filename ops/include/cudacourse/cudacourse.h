// The C++ API. Each operator calls torch.ops.cudacourse.NAME through the dispatcher, so it has
// gradients and runs on the current stream. Bad input throws c10::Error.
//
// Where an overload takes a tensor in place of a number, that is 0-dim, and on the CPU or the
// device of the input. Nothing waits for it.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#define CUDACOURSE_API __attribute__((visibility("default")))

namespace cudacourse {

// a + alpha * b, with torch's broadcasting, type promotion and memory format.
CUDACOURSE_API at::Tensor add(const at::Tensor& a, const at::Tensor& b,
                              const at::Scalar& alpha = 1);

// Likewise a * b, a * x + b * y, and a * b + c. Half types round once.
CUDACOURSE_API at::Tensor mul(const at::Tensor& a, const at::Tensor& b);

CUDACOURSE_API at::Tensor axpby(const at::Tensor& x, const at::Tensor& y, const at::Scalar& a,
                                const at::Scalar& b);

CUDACOURSE_API at::Tensor axpby(const at::Tensor& x, const at::Tensor& y, const at::Tensor& a,
                                const at::Tensor& b);

CUDACOURSE_API at::Tensor muladd(const at::Tensor& a, const at::Tensor& b, const at::Tensor& c);

// Likewise act(gate) * x, where `act` is silu, gelu, gelu_tanh, relu or sigmoid.
CUDACOURSE_API at::Tensor gated(const at::Tensor& gate, const at::Tensor& x,
                                std::string_view act = "silu");

// A contiguous copy of `x` with two dimensions swapped.
CUDACOURSE_API at::Tensor transpose(const at::Tensor& x, int64_t dim0, int64_t dim1);

// Reductions over `dim`, or over everything, with torch's meaning. Over a last dimension of stride
// 1, a row's result has the same bits in any batch. That holds for the scans too.
CUDACOURSE_API at::Tensor sum(const at::Tensor& x, at::OptionalIntArrayRef dim = std::nullopt,
                              bool keepdim = false,
                              std::optional<at::ScalarType> dtype = std::nullopt);

CUDACOURSE_API at::Tensor mean(const at::Tensor& x, at::OptionalIntArrayRef dim = std::nullopt,
                               bool keepdim = false,
                               std::optional<at::ScalarType> dtype = std::nullopt);

CUDACOURSE_API at::Tensor amax(const at::Tensor& x, at::OptionalIntArrayRef dim = std::nullopt,
                               bool keepdim = false);

CUDACOURSE_API at::Tensor amin(const at::Tensor& x, at::OptionalIntArrayRef dim = std::nullopt,
                               bool keepdim = false);

CUDACOURSE_API std::tuple<at::Tensor, at::Tensor> aminmax(
    const at::Tensor& x, at::OptionalIntArrayRef dim = std::nullopt, bool keepdim = false);

// The first index of the extreme; without `dim`, in row-major order.
CUDACOURSE_API at::Tensor argmax(const at::Tensor& x, std::optional<int64_t> dim = std::nullopt,
                                 bool keepdim = false);

CUDACOURSE_API at::Tensor argmin(const at::Tensor& x, std::optional<int64_t> dim = std::nullopt,
                                 bool keepdim = false);

// The variance, which divides by the count less `correction`, and the mean.
CUDACOURSE_API std::tuple<at::Tensor, at::Tensor> var_mean(
    const at::Tensor& x, at::OptionalIntArrayRef dim = std::nullopt,
    const at::Scalar& correction = 1, bool keepdim = false);

// As in torch, a bool in that place is no dimension.
std::tuple<at::Tensor, at::Tensor> var_mean(const at::Tensor& x, std::same_as<bool> auto unbiased) {
  return var_mean(x, std::nullopt, unbiased ? 1 : 0);
}

CUDACOURSE_API at::Tensor logsumexp(const at::Tensor& x, at::OptionalIntArrayRef dim = std::nullopt,
                                    bool keepdim = false,
                                    std::optional<at::ScalarType> dtype = std::nullopt);

// The sum of a * b along `dim`, as torch.linalg.vecdot. The two broadcast.
CUDACOURSE_API at::Tensor dot(const at::Tensor& a, const at::Tensor& b, int64_t dim = -1);

// With torch's meaning. `offsets` cuts `dim` into segments, as in cumsum. `dtype` sets the
// result's, and costs no copy.
CUDACOURSE_API at::Tensor softmax(const at::Tensor& x, int64_t dim,
                                  const std::optional<at::Tensor>& offsets = std::nullopt,
                                  std::optional<at::ScalarType> dtype = std::nullopt);

CUDACOURSE_API at::Tensor log_softmax(const at::Tensor& x, int64_t dim,
                                      const std::optional<at::Tensor>& offsets = std::nullopt,
                                      std::optional<at::ScalarType> dtype = std::nullopt);

// For each row of `logits / temperature`, the log-probability of its target and its entropy. A row
// whose target is `ignore_index` gives zeros.
CUDACOURSE_API std::tuple<at::Tensor, at::Tensor> token_stats(const at::Tensor& logits,
                                                              const at::Tensor& targets,
                                                              const at::Scalar& temperature = 1.0,
                                                              int64_t ignore_index = -100);

CUDACOURSE_API std::tuple<at::Tensor, at::Tensor> token_stats(const at::Tensor& logits,
                                                              const at::Tensor& targets,
                                                              const at::Tensor& temperature,
                                                              int64_t ignore_index = -100);

// Running sums along `dim`, which start again at each of the ascending `offsets`.
CUDACOURSE_API at::Tensor cumsum(const at::Tensor& x, int64_t dim,
                                 const std::optional<at::Tensor>& offsets = std::nullopt,
                                 bool exclusive = false, bool reverse = false,
                                 std::optional<at::ScalarType> dtype = std::nullopt);

// Likewise running products.
CUDACOURSE_API at::Tensor cumprod(const at::Tensor& x, int64_t dim,
                                  const std::optional<at::Tensor>& offsets = std::nullopt,
                                  bool reverse = false,
                                  std::optional<at::ScalarType> dtype = std::nullopt);

// Likewise log(cumsum(exp(x))), without overflow.
CUDACOURSE_API at::Tensor logcumsumexp(const at::Tensor& x, int64_t dim,
                                       const std::optional<at::Tensor>& offsets = std::nullopt,
                                       bool reverse = false,
                                       std::optional<at::ScalarType> dtype = std::nullopt);

// Likewise the greatest or the least so far, and its latest index along `dim`.
CUDACOURSE_API std::tuple<at::Tensor, at::Tensor> cummax(
    const at::Tensor& x, int64_t dim, const std::optional<at::Tensor>& offsets = std::nullopt,
    bool reverse = false);

CUDACOURSE_API std::tuple<at::Tensor, at::Tensor> cummin(
    const at::Tensor& x, int64_t dim, const std::optional<at::Tensor>& offsets = std::nullopt,
    bool reverse = false);

// y[t] = a[t] * y[t - 1] + b[t] along `dim`, from `initial` or 0, which starts each segment of
// `offsets` too. `reverse` uses y[t + 1].
CUDACOURSE_API at::Tensor linear_scan(const at::Tensor& a, const at::Tensor& b, int64_t dim,
                                      const std::optional<at::Tensor>& initial = std::nullopt,
                                      bool reverse = false,
                                      const std::optional<at::Tensor>& offsets = std::nullopt,
                                      std::optional<at::ScalarType> dtype = std::nullopt);

// The first `k` values of a stable sort along `dim`, and their indices. NaN is the greatest value,
// and -0 equals 0. The results are sorted whatever `sorted` says.
CUDACOURSE_API std::tuple<at::Tensor, at::Tensor> topk(const at::Tensor& x, c10::SymInt k,
                                                       int64_t dim = -1, bool largest = true,
                                                       bool sorted = true);

// Likewise the k-th least, counted from 1.
CUDACOURSE_API std::tuple<at::Tensor, at::Tensor> kthvalue(const at::Tensor& x, c10::SymInt k,
                                                           int64_t dim = -1, bool keepdim = false);

// The lower median of everything, or along `dim` with its index. It is NaN if any value is, but the
// `nan` forms skip those.
CUDACOURSE_API at::Tensor median(const at::Tensor& x);
CUDACOURSE_API at::Tensor nanmedian(const at::Tensor& x);

CUDACOURSE_API std::tuple<at::Tensor, at::Tensor> median(const at::Tensor& x, int64_t dim,
                                                         bool keepdim = false);

CUDACOURSE_API std::tuple<at::Tensor, at::Tensor> nanmedian(const at::Tensor& x, int64_t dim,
                                                            bool keepdim = false);

// Likewise quantiles. A 1-D `q` gives the result a first dimension. `interpolation` is linear,
// lower, higher, midpoint or nearest.
CUDACOURSE_API at::Tensor quantile(const at::Tensor& x, double q,
                                   at::OptionalIntArrayRef dim = std::nullopt, bool keepdim = false,
                                   std::string_view interpolation = "linear");

CUDACOURSE_API at::Tensor quantile(const at::Tensor& x, const at::Tensor& q,
                                   at::OptionalIntArrayRef dim = std::nullopt, bool keepdim = false,
                                   std::string_view interpolation = "linear");

CUDACOURSE_API at::Tensor nanquantile(const at::Tensor& x, double q,
                                      at::OptionalIntArrayRef dim = std::nullopt,
                                      bool keepdim = false,
                                      std::string_view interpolation = "linear");

CUDACOURSE_API at::Tensor nanquantile(const at::Tensor& x, const at::Tensor& q,
                                      at::OptionalIntArrayRef dim = std::nullopt,
                                      bool keepdim = false,
                                      std::string_view interpolation = "linear");

// Each tensor broadcasts to the rows of the logits.
struct SampleOptions {
  std::variant<double, at::Tensor> temperature = 1.0;
  std::variant<int64_t, at::Tensor> top_k = 0;
  std::variant<double, at::Tensor> top_p = 1.0;
  std::variant<double, at::Tensor> min_p = 0.0;
  std::optional<at::Tensor> uniform{};  // without it, `generator` or torch's own draws one
  std::optional<at::Generator> generator{};
};

// A token from each row of logits, or -1 if the row has a NaN or nothing but -inf.
CUDACOURSE_API at::Tensor sample(const at::Tensor& logits, const SampleOptions& options = {});

// Counts each label in [0, bins), or adds up its weights; other labels are skipped. With `dim`,
// each slice along it gets its own histogram.
CUDACOURSE_API at::Tensor bincount(const at::Tensor& x, c10::SymInt bins,
                                   const std::optional<at::Tensor>& weights = std::nullopt,
                                   std::optional<int64_t> dim = std::nullopt);

// Counts each pair of labels in [0, rows) x [0, cols): a confusion matrix.
CUDACOURSE_API at::Tensor bincount2d(const at::Tensor& row, const at::Tensor& col, c10::SymInt rows,
                                     c10::SymInt cols);

// A histogram with bins of equal width, exactly as NumPy counts in float64. If both bounds are 0,
// each slice takes the range of its finite values.
CUDACOURSE_API at::Tensor histc(const at::Tensor& x, c10::SymInt bins = 100,
                                const at::Scalar& min = 0, const at::Scalar& max = 0,
                                const std::optional<at::Tensor>& weights = std::nullopt,
                                std::optional<int64_t> dim = std::nullopt);

// The same with bounds on the device of `x`, for all slices or for each.
CUDACOURSE_API at::Tensor histc(const at::Tensor& x, c10::SymInt bins, const at::Tensor& min,
                                const at::Tensor& max,
                                const std::optional<at::Tensor>& weights = std::nullopt,
                                std::optional<int64_t> dim = std::nullopt);

// A histogram between ascending `edges`, which are on the CPU or the device of `x`.
CUDACOURSE_API at::Tensor histogram(const at::Tensor& x, const at::Tensor& edges,
                                    const std::optional<at::Tensor>& weights = std::nullopt,
                                    std::optional<int64_t> dim = std::nullopt);

// A histogram of [N, D] `points`, with edges for each of up to 8 coordinates.
CUDACOURSE_API at::Tensor histogramdd(const at::Tensor& points, at::TensorList edges,
                                      const std::optional<at::Tensor>& weights = std::nullopt);

// The elements of `x` where `mask` is true, in row-major order. Waits once for the GPU.
CUDACOURSE_API at::Tensor masked_select(const at::Tensor& x, const at::Tensor& mask);

// Likewise the elements for which `x cmp value` holds: lt, le, gt, ge, eq or ne.
CUDACOURSE_API at::Tensor select_if(const at::Tensor& x, std::string_view cmp,
                                    const at::Scalar& value);

CUDACOURSE_API at::Tensor select_if(const at::Tensor& x, std::string_view cmp,
                                    const at::Tensor& value);

// Likewise the coordinates of the elements that are not zero, one element to a row.
CUDACOURSE_API at::Tensor nonzero(const at::Tensor& x);

// The rows of each of `xs` where the 1-D `mask` is true, their index, and their true count. Results
// have `capacity` rows, by default all. Unused ones are 0, and their index is -1.
CUDACOURSE_API std::tuple<std::vector<at::Tensor>, at::Tensor, at::Tensor> compact(
    at::TensorList xs, const at::Tensor& mask, std::optional<c10::SymInt> capacity = std::nullopt);

// `size` rows of zeros, with `rows` placed at `index`. Entries out of range are skipped, and of
// equal ones the last wins.
CUDACOURSE_API at::Tensor uncompact(const at::Tensor& rows, const at::Tensor& index,
                                    c10::SymInt size);

// A stable counting sort: order[offsets[k]:offsets[k + 1]] are the positions of key k. Keys outside
// [0, num_keys) come last.
CUDACOURSE_API std::tuple<at::Tensor, at::Tensor> group_by_key(const at::Tensor& keys,
                                                               c10::SymInt num_keys);

// x[index] for a 1-D index, with zeros for an entry that is out of range.
CUDACOURSE_API at::Tensor gather_rows(const at::Tensor& x, const at::Tensor& index);

// Result s reduces rows offsets[s] to offsets[s + 1] of x[order] * weights. `reduce` is sum, mean,
// amax, amin, logsumexp, argmax or argmin. A segment with no rows gives `empty`.
CUDACOURSE_API at::Tensor segment_reduce(const at::Tensor& x, const at::Tensor& offsets,
                                         std::string_view reduce,
                                         const std::optional<at::Tensor>& order = std::nullopt,
                                         const std::optional<at::Tensor>& weights = std::nullopt,
                                         const std::optional<at::Scalar>& empty = std::nullopt);

// Likewise, result s reduces the rows whose `index` is s. Rows outside [0, size) are skipped.
CUDACOURSE_API at::Tensor scatter_reduce(const at::Tensor& x, const at::Tensor& index,
                                         c10::SymInt size, std::string_view reduce,
                                         const std::optional<at::Scalar>& empty = std::nullopt);

// `steps` times, x = where(hold, x, correlate(x, weights) + source), over the last weights.dim()
// dimensions. `mode` is constant, replicate, reflect, symmetric, circular or valid, or one for each
// axis joined by commas.
CUDACOURSE_API at::Tensor stencil(const at::Tensor& x, const at::Tensor& weights,
                                  std::string_view mode = "constant", const at::Scalar& value = 0,
                                  const std::optional<at::Tensor>& source = std::nullopt,
                                  const std::optional<at::Tensor>& hold = std::nullopt,
                                  int64_t steps = 1);

CUDACOURSE_API at::Tensor stencil(const at::Tensor& x, const at::Tensor& weights,
                                  std::string_view mode, const at::Tensor& value,
                                  const std::optional<at::Tensor>& source = std::nullopt,
                                  const std::optional<at::Tensor>& hold = std::nullopt,
                                  int64_t steps = 1);

// A stencil with the outer product of one to three 1-D weights, one for each of the last
// dimensions.
CUDACOURSE_API at::Tensor separable_stencil(const at::Tensor& x, at::TensorList weights,
                                            std::string_view mode = "constant",
                                            const at::Scalar& value = 0);

CUDACOURSE_API at::Tensor separable_stencil(const at::Tensor& x, at::TensorList weights,
                                            std::string_view mode, const at::Tensor& value);

// The sum of the 2 * radius + 1 neighbours along each of the last radius.size() dimensions.
// Integers are exact: bool and 8-bit input gives int32, and wider input int64.
CUDACOURSE_API at::Tensor box_sum(const at::Tensor& x, at::IntArrayRef radius,
                                  std::string_view mode = "constant", const at::Scalar& value = 0);

CUDACOURSE_API at::Tensor box_sum(const at::Tensor& x, at::IntArrayRef radius,
                                  std::string_view mode, const at::Tensor& value);

// The extreme of each window of that size over the last size.size() dimensions, as in SciPy.
CUDACOURSE_API at::Tensor maximum_filter(const at::Tensor& x, at::IntArrayRef size,
                                         std::string_view mode = "constant",
                                         const at::Scalar& value = 0);

CUDACOURSE_API at::Tensor maximum_filter(const at::Tensor& x, at::IntArrayRef size,
                                         std::string_view mode, const at::Tensor& value);

CUDACOURSE_API at::Tensor minimum_filter(const at::Tensor& x, at::IntArrayRef size,
                                         std::string_view mode = "constant",
                                         const at::Scalar& value = 0);

CUDACOURSE_API at::Tensor minimum_filter(const at::Tensor& x, at::IntArrayRef size,
                                         std::string_view mode, const at::Tensor& value);

// The mean structural similarity of each pair of [N, C, H, W] images, under a Gaussian window.
CUDACOURSE_API at::Tensor ssim(const at::Tensor& x, const at::Tensor& y,
                               const at::Scalar& data_range = 1, int64_t window = 11,
                               const at::Scalar& sigma = 1.5, std::string_view mode = "valid");

CUDACOURSE_API at::Tensor ssim(const at::Tensor& x, const at::Tensor& y,
                               const at::Tensor& data_range, int64_t window = 11,
                               const at::Scalar& sigma = 1.5, std::string_view mode = "valid");

// Resamples [N, C, H, W] images. `matrix` is [2, 3] or [N, 2, 3], and maps an output pixel (x, y,
// 1) to a point of the input. `interpolation` is nearest, bilinear or texture.
CUDACOURSE_API at::Tensor warp_affine(const at::Tensor& x, const at::Tensor& matrix,
                                      at::OptionalSymIntArrayRef size = std::nullopt,
                                      std::string_view mode = "constant",
                                      const at::Scalar& value = 0,
                                      std::string_view interpolation = "bilinear");

CUDACOURSE_API at::Tensor warp_affine(const at::Tensor& x, const at::Tensor& matrix,
                                      at::OptionalSymIntArrayRef size, std::string_view mode,
                                      const at::Tensor& value,
                                      std::string_view interpolation = "bilinear");

// `steps` steps of a program, whose text docs/evolve-programs.md defines. It returns the last
// state, and then each output after every `every[i]` steps. `memory` is the gradient's budget in
// bytes.
CUDACOURSE_API std::vector<at::Tensor> evolve(std::string_view program, at::TensorList state,
                                              at::TensorList constants, at::TensorList per_step,
                                              int64_t steps, at::IntArrayRef every = {},
                                              std::optional<int64_t> memory = std::nullopt);

using Tensors = std::vector<at::Tensor>;

struct PipelineOptions {
  // Host tensors to fill with the joined results. Pinned ones save a copy.
  Tensors out{};
  // Combines the results on the host, in chunk order, in place of joining them.
  std::function<Tensors(const Tensors& total, const Tensors& results)> reduce{};
  // Extra rows that `fn` gets on each inner side, and that are cut from its results.
  int64_t halo = 0;
  // Of all inputs together, without the halo. A chunk has at least one row.
  int64_t chunk_bytes = 32 << 20;
  // The chunks in flight on a device. From 3 on, each direction of copy has a stream to itself.
  int64_t streams = 3;
  // These take turns. By default the current GPU, or the CPU if there is none.
  std::vector<at::Device> devices{};
  // Called as each chunk's results reach the host.
  std::function<void(int64_t done, int64_t chunks)> progress{};
  // Whether the first and last chunks get a halo on their outer side too, from the other end.
  bool circular = false;
};

// Runs `fn` on a device over chunks of the rows of the host `inputs`, overlapping upload, compute
// and download. The results are on the host, and have no gradient.
CUDACOURSE_API Tensors pipeline(const std::function<Tensors(const Tensors&)>& fn,
                                at::TensorList inputs, const PipelineOptions& options = {});

// A CUDA tensor whose elements are those of `pinned`, in host memory, which it keeps alive.
CUDACOURSE_API at::Tensor mapped(const at::Tensor& pinned);

// While one lives, ATen's own operators, such as at::topk, run our kernels wherever those are
// faster. That holds in all threads. Guards may end in any order.
class CUDACOURSE_API Accelerate {
 public:
  struct Calls {
    int64_t taken = 0;
    int64_t declined = 0;
  };
  using Counts = std::map<std::string, Calls>;

  // `all_sizes` also takes the calls that gain nothing, for tests.
  explicit Accelerate(const std::set<at::DeviceType>& devices = {at::kCUDA},
                      bool all_sizes = false);
  Accelerate(const Accelerate&) = delete;
  Accelerate& operator=(const Accelerate&) = delete;
  ~Accelerate();

  // The calls of each overridden operator while this was on.
  Counts counts() const;
  // Ends it early.
  void undo();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Whether the operator that `call` calls would accept its arguments. It does not run: nothing is
// computed or allocated, and its results must not be used. The elements of tensors are not looked
// at.
CUDACOURSE_API bool accepts(const std::function<void()>& call);

// Whether this build has the CUDA kernels.
CUDACOURSE_API bool built_with_cuda();

}  // namespace cudacourse
