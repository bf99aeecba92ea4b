// Runs the histogram operators on one device's kernels.
//
// Its Device gets only problems that are not empty. It has `histogram`, `label`, `bin_lookup` and
// `find_range`, as in kernels/histogram/histogram.h.
#pragma once

#include <ATen/ops/empty.h>
#include <cudacourse/cudacourse.h>

#include "kernels/histogram/edge_table.h"
#include "ops/common/library.h"
#include "ops/histogram/problem.h"

namespace cudacourse::ops {

template <class Device>
class Histograms {
 public:
  static void implement(torch::Library& m) {
    m.impl("bincount", &bincount);
    m.impl("bincount2d", &bincount2d);
    m.impl("histc", &histc<at::Scalar>);
    m.impl("histc.range", &histc<Tensor>);
    m.impl("_histc_as_torch", &histc_as_torch);
    m.impl("histogram", &histogram);
    m.impl("histogramdd", &histogramdd);
    m.impl("_bin_lookup", &bin_lookup);
    m.impl("_histc_labels", &histc_labels<at::Scalar>);
    m.impl("_histc_labels.range", &histc_labels<Tensor>);
    m.impl("_histogram_labels", &histogram_labels);
  }

 private:
  // A job is called as job(device, sliced, rule). This one fills the table, with weights beside x.
  static constexpr auto kFillTable = [](const Device& device, Sliced& sliced, const auto& rule) {
    sliced.binning.weights = to_input(sliced.tensors.beside);
    device.histogram(sliced.binning, rule, sliced.tensors.table);
  };

  // This one writes labels beside x.
  static constexpr auto kLabel = [](const Device& device, Sliced& sliced, const auto& rule) {
    device.label(sliced.binning, rule, sliced.tensors.beside.mutable_data_ptr<int32_t>());
  };

  template <class Job>
  static void in_range(Job job, Sliced::Tensors tensors, int64_t bins, const Tensor& min,
                       const Tensor& max, OptionalDim dim) {
    tensors.min = min;
    tensors.max = max;
    Sliced sliced(std::move(tensors), bins, dim);
    const Sliced::Tensors& t = sliced.tensors;
    job(Device(t.x), sliced, kernels::histogram::Range{{}, {}, to_input(t.min), to_input(t.max)});
  }

  template <class Job>
  static void in_range(Job job, const Sliced::Tensors& tensors, int64_t bins, const at::Scalar& min,
                       const at::Scalar& max, OptionalDim dim) {
    const Tensor& x = tensors.x;
    const kernels::histogram::Range range{to_exact(min), to_exact(max), {}, {}};
    if (range.min.rounded != 0 || range.max.rounded != 0) {
      Sliced sliced(tensors, bins, dim);
      return job(Device(x), sliced, range);
    }
    if (!x.is_floating_point()) {
      const auto dims = dim ? at::IntArrayRef(*dim) : at::IntArrayRef();
      const auto [least, greatest] = cudacourse::aminmax(x, dims, /*keepdim=*/dim.has_value());
      return in_range(job, tensors, bins, least, greatest, dim);
    }
    at::DimVector shape;
    if (dim && x.dim() > 0) {
      shape.assign(x.sizes().begin(), x.sizes().end());
      shape[c10::maybe_wrap_dim(*dim, x.dim())] = 1;
    }
    shape.push_back(2);
    const Tensor bounds = at::empty(shape, x.options().dtype(at::kDouble));
    const Tensor least = bounds.select(-1, 0);
    Device(x).find_range(Sliced({x, {}, least}, 1, dim).binning, bounds.mutable_data_ptr<double>());
    in_range(job, tensors, bins, least, bounds.select(-1, 1), dim);
  }

  // `tensors.x` has the coordinates of each point in an extra last dimension.
  template <class Job>
  static void between(Job job, Sliced::Tensors tensors, EdgeLists lists, OptionalDim dim) {
    const Device device(tensors.x);
    kernels::histogram::Edges rule{.of_points = lists.of_points};
    for (Tensor& list : lists.tensors) {
      if (list.is_cpu()) list = device.place(list);
      rule.lists[rule.axes++] = {to_input(list), list.stride(0),
                                 static_cast<int>(list.size(0) - 1)};
    }
    kernels::histogram::with_wide_key(to_input(tensors.x).dtype, [&]<class Key>() {
      kernels::histogram::EdgeTable<Key>::lay_out(rule);
    });
    const Tensor tables = at::empty({rule.table_bytes}, tensors.x.options().dtype(at::kByte));
    rule.tables = tables.mutable_data_ptr();
    // Only this many dimensions are sure to be read in place, with the other coordinates at hand.
    const bool copies = rule.axes > 1 && tensors.x.dim() > kernels::kMaxRank + 1;
    const Tensor points = copies ? tensors.x.contiguous() : tensors.x;
    rule.axis_stride = points.stride(-1);
    tensors.x = points.select(-1, 0);
    Sliced sliced(std::move(tensors), lists.bins(), dim);
    job(device, sliced, rule);
  }

  static Tensor bincount(const Tensor& x, c10::SymInt bins, const OptionalTensor& weights,
                         OptionalDim dim) {
    Tensor out = bincount_meta(x, bins, weights, dim);
    if (only_checks(x)) return out;
    if (x.numel() == 0) return out.zero_();
    Sliced sliced({x, or_undefined(weights), out}, bins.expect_int(), dim);
    kFillTable(Device(x), sliced, kernels::histogram::Labels{});
    return out;
  }

  static Tensor bincount2d(const Tensor& row, const Tensor& col, c10::SymInt rows,
                           c10::SymInt cols) {
    Tensor out = bincount2d_meta(row, col, std::move(rows), std::move(cols));
    if (only_checks(row)) return out;
    if (row.numel() == 0) return out.zero_();
    const Sliced sliced({row, col, out}, out.numel(), std::nullopt);
    const kernels::histogram::Pairs rule{to_input(sliced.tensors.beside), out.size(0), out.size(1)};
    Device(row).histogram(sliced.binning, rule, out);
    return out;
  }

  template <class Bound>
  static Tensor histc(const Tensor& x, c10::SymInt bins, const Bound& min, const Bound& max,
                      const OptionalTensor& weights, OptionalDim dim) {
    Tensor out = histc_meta(x, bins, min, max, weights, dim);
    if (only_checks(x)) return out;
    if (x.numel() == 0) return out.zero_();
    in_range(kFillTable, {x, or_undefined(weights), out}, bins.expect_int(), min, max, dim);
    return out;
  }

  static Tensor histc_as_torch(const Tensor& x, int64_t bins, double min, double max) {
    Tensor out = histc_meta<at::Scalar>(x, bins, min, max, {}, {});
    Check("_histc_as_torch")
        .that(min < max && x.is_floating_point() && x.element_size() >= 4,
              "it takes float32 or float64, and a range with a width");
    if (only_checks(x)) return out;
    if (x.numel() == 0) return out.zero_();
    Sliced sliced({x, {}, out}, bins, std::nullopt);
    kFillTable(Device(x), sliced,
               kernels::histogram::Range{{min}, {max}, {}, {}, to_input(x).dtype});
    return out;
  }

  static Tensor histogram(const Tensor& x, const Tensor& edges, const OptionalTensor& weights,
                          OptionalDim dim) {
    Tensor out = histogram_meta(x, edges, weights, dim);
    if (only_checks(x)) return out;
    EdgeLists lists(Check("histogram"), edges);
    if (x.numel() == 0) return out.zero_();
    between(kFillTable, {x.unsqueeze(-1), or_undefined(weights), out}, std::move(lists), dim);
    return out;
  }

  static Tensor histogramdd(const Tensor& points, at::TensorList edges,
                            const OptionalTensor& weights) {
    Tensor out = histogramdd_meta(points, edges, weights);
    if (only_checks(points)) return out;
    EdgeLists lists(Check("histogramdd"), edges);
    lists.of_points = true;
    if (points.numel() == 0) return out.zero_();
    between(kFillTable, {points, or_undefined(weights), out}, std::move(lists), std::nullopt);
    return out;
  }

  static Tensor bin_lookup(const Tensor& table, const Tensor& x, OptionalDim dim) {
    Tensor out = bin_lookup_meta(table, x, dim);
    if (only_checks(table)) return out;
    if (x.numel() == 0 || table.numel() == 0) return out.zero_();
    const Sliced sliced({x, out, table.contiguous()}, table.size(dim.value_or(0)), dim);
    Device(x).bin_lookup(sliced.binning, to_input(sliced.tensors.table), out.mutable_data_ptr());
    return out;
  }

  template <class Bound>
  static Tensor histc_labels(const Tensor& x, c10::SymInt bins, const Bound& min, const Bound& max,
                             OptionalDim dim) {
    Tensor out = histc_labels_meta(x, bins, min, max, dim);
    if (only_checks(x)) return out;
    if (x.numel() > 0) in_range(kLabel, {x, out}, bins.expect_int(), min, max, dim);
    return out;
  }

  static Tensor histogram_labels(const Tensor& points, at::TensorList edges) {
    Tensor out = histogram_labels_meta(points, edges);
    if (only_checks(points)) return out;
    EdgeLists lists(Check("_histogram_labels"), edges);
    if (out.numel() > 0) between(kLabel, {points, out}, std::move(lists), std::nullopt);
    return out;
  }
};

}  // namespace cudacourse::ops
