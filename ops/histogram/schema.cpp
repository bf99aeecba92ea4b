// Histograms: schemas and the functions that call them.
#include <cudacourse/cudacourse.h>

#include "ops/common/library.h"
#include "ops/histogram/histogram.h"

namespace cudacourse {
namespace ops {

Tensor bin_lookup(const Tensor& table, const Tensor& x, OptionalDim dim) {
  return call<"_bin_lookup">(table, x, dim);
}

Tensor histc_labels(const Tensor& x, c10::SymInt bins, const at::Scalar& min, const at::Scalar& max,
                    OptionalDim dim) {
  return call<"_histc_labels">(x, bins, min, max, dim);
}

Tensor histc_labels(const Tensor& x, c10::SymInt bins, const Tensor& min, const Tensor& max,
                    OptionalDim dim) {
  return call<"_histc_labels.range">(x, bins, min, max, dim);
}

Tensor histogram_labels(const Tensor& points, at::TensorList edges) {
  return call<"_histogram_labels">(points, edges);
}

TORCH_LIBRARY_FRAGMENT(cudacourse, m) {
  define(m, "bincount(Tensor x, SymInt bins, Tensor? weights=None, *, int? dim=None) -> Tensor");
  define(m, "bincount2d(Tensor row, Tensor col, SymInt rows, SymInt cols) -> Tensor");
  define(m,
         "histc(Tensor x, SymInt bins=100, Scalar min=0, Scalar max=0, Tensor? weights=None, *, "
         "int? dim=None) -> Tensor");
  define(m,
         "histc.range(Tensor x, SymInt bins, Tensor min, Tensor max, Tensor? weights=None, *, int? "
         "dim=None) -> Tensor");
  define(m, "_histc_as_torch(Tensor x, int bins, float min, float max) -> Tensor");
  define(m, "histogram(Tensor x, Tensor edges, Tensor? weights=None, *, int? dim=None) -> Tensor");
  define(m, "histogramdd(Tensor points, Tensor[] edges, Tensor? weights=None) -> Tensor");
  define(m, "_bin_lookup(Tensor table, Tensor x, *, int? dim=None) -> Tensor");
  define(
      m,
      "_histc_labels(Tensor x, SymInt bins, Scalar min, Scalar max, *, int? dim=None) -> Tensor");
  define(m,
         "_histc_labels.range(Tensor x, SymInt bins, Tensor min, Tensor max, *, int? dim=None) -> "
         "Tensor");
  define(m, "_histogram_labels(Tensor points, Tensor[] edges) -> Tensor");
}

}  // namespace ops

at::Tensor bincount(const at::Tensor& x, c10::SymInt bins, const std::optional<at::Tensor>& weights,
                    std::optional<int64_t> dim) {
  return ops::call<"bincount">(x, bins, weights, dim);
}

at::Tensor bincount2d(const at::Tensor& row, const at::Tensor& col, c10::SymInt rows,
                      c10::SymInt cols) {
  return ops::call<"bincount2d">(row, col, rows, cols);
}

at::Tensor histc(const at::Tensor& x, c10::SymInt bins, const at::Scalar& min,
                 const at::Scalar& max, const std::optional<at::Tensor>& weights,
                 std::optional<int64_t> dim) {
  return ops::call<"histc">(x, bins, min, max, weights, dim);
}

at::Tensor histc(const at::Tensor& x, c10::SymInt bins, const at::Tensor& min,
                 const at::Tensor& max, const std::optional<at::Tensor>& weights,
                 std::optional<int64_t> dim) {
  return ops::call<"histc.range">(x, bins, min, max, weights, dim);
}

at::Tensor histogram(const at::Tensor& x, const at::Tensor& edges,
                     const std::optional<at::Tensor>& weights, std::optional<int64_t> dim) {
  return ops::call<"histogram">(x, edges, weights, dim);
}

at::Tensor histogramdd(const at::Tensor& points, at::TensorList edges,
                       const std::optional<at::Tensor>& weights) {
  return ops::call<"histogramdd">(points, edges, weights);
}

}  // namespace cudacourse
