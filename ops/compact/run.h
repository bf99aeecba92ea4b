// Runs compaction on a Device, which has a function for each operator. That gets checked arguments,
// and fills results that are not empty, or allocates one whose size depends on the data.
#pragma once

#include "ops/common/library.h"
#include "ops/compact/comparison.h"
#include "ops/compact/views.h"

namespace cudacourse::ops {

template <class Device>
class Compactions {
 public:
  static void implement(torch::Library& m) {
    m.impl("compact", &compact);
    m.impl("uncompact", &uncompact);
    m.impl("group_by_key", &group_by_key);
    m.impl("_masked_spread", &masked_spread);
    m.impl("gather_rows", &gather_rows);
  }

 private:
  static Compacted compact(at::TensorList xs, const Tensor& mask,
                           std::optional<c10::SymInt> capacity) {
    Compacted out = compact_meta(xs, mask, std::move(capacity));
    if (!only_checks(mask)) Device(mask).compact(xs, mask, out);
    return out;
  }

  static Tensor uncompact(const Tensor& rows, const Tensor& index, c10::SymInt size) {
    Tensor out = uncompact_meta(rows, index, std::move(size));
    if (!only_checks(rows) && out.numel() > 0) Device(rows).uncompact(rows, to_indices(index), out);
    return out;
  }

  static Grouped group_by_key(const Tensor& keys, c10::SymInt num_keys) {
    Grouped out = group_by_key_meta(keys, std::move(num_keys));
    if (!only_checks(keys)) Device(keys).group(to_grouping(keys, out));
    return out;
  }

  static Tensor masked_spread(const Tensor& values, const Tensor& mask) {
    Tensor out = masked_spread_meta(values, mask);
    if (!only_checks(mask) && out.numel() > 0) Device(mask).spread(values, mask, out);
    return out;
  }

  static Tensor gather_rows(const Tensor& x, const Tensor& index) {
    Tensor out = gather_rows_meta(x, index);
    if (!only_checks(x) && out.numel() > 0) Device(x).take_rows(x, to_indices(index), out);
    return out;
  }
};

// The size of these results depends on the data. So they have no meta kernel, and the Python
// package gives them fake ones.
template <class Device>
class Selections {
 public:
  static void implement(torch::Library& m) {
    m.impl("masked_select", &masked_select);
    m.impl("select_if", &select_if<at::Scalar>);
    m.impl("select_if.tensor", &select_if<Tensor>);
    m.impl("nonzero", &nonzero);
  }

 private:
  static Tensor masked_select(const Tensor& x, const Tensor& mask) {
    const auto symbolic_shape = masked_select_shape(x, mask);
    if (only_checks(x) || x.numel() == 0 || mask.numel() == 0)
      return empty_result({0}, x.options());
    const auto shape = C10_AS_INTARRAYREF_SLOW(symbolic_shape);
    return Device(x).masked_select(RowMajor(x, shape), RowMajor(mask, shape));
  }

  template <class Value>
  static Tensor select_if(const Tensor& x, std::string_view cmp, const Value& value) {
    const kernels::compact::Comparison comparison = check_comparison(x, cmp, value);
    return only_checks(x) ? Tensor() : Device(x).select_if(x, comparison, value);
  }

  static Tensor nonzero(const Tensor& x) {
    check_nonzero(x);
    return only_checks(x)
               ? Tensor()
               : Device(x).nonzero(x, to_criterion(x, kernels::compact::Comparison::kNe));
  }
};

}  // namespace cudacourse::ops
