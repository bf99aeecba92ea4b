// Compaction on CUDA.
#include "ops/common/cuda.h"

#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAFunctions.h>

#include "kernels/compact/rows.h"
#include "ops/common/library.h"
#include "ops/common/runtime.h"
#include "ops/compact/comparison.h"
#include "ops/compact/views.h"

namespace cudacourse::ops {
namespace {

using kernels::compact::AnyCriterion;
using kernels::compact::Stash;

// The two steps of compaction, and the scratch between them. It makes the tensor's device current.
class Compaction {
 public:
  explicit Compaction(RowMajor tested, Stash stash = Stash::kNo)
      : device_(tested.tensor),
        tested_(std::move(tested)),
        scratch_(device_.scratch(kernels::compact::Marks(tested_, stash, nullptr).scratch_bytes)),
        marks_(tested_, stash, scratch_.mutable_data_ptr()) {}

  void mark(const AnyCriterion& criterion, int64_t* total) const {
    device_.launch(kernels::compact::mark, tested_, criterion, marks_, total);
  }

  // The GPU writes the total straight to the host, which spares a copy.
  int64_t mark_and_wait(const Check& check, const AnyCriterion& criterion) const {
    check.that(
        !is_capturing(tested_.tensor.device()),
        "it waits for the size of its result, so a CUDA graph cannot capture it. Use compact");
    // This may raise, which it must not do while the GPU has yet to write.
    if (c10::cuda::warning_state().get_sync_debug_mode() != c10::cuda::SyncDebugMode::L_DISABLED) {
      c10::cuda::warn_or_error_on_sync();
    }
    const Tensor total = at::detail::empty_cpu({}, at::kLong, /*pin_memory=*/true);
    mark(criterion, total.mutable_data_ptr<int64_t>());
    C10_CUDA_CHECK(cudaStreamSynchronize(device_.stream()));
    return *total.const_data_ptr<int64_t>();
  }

  template <class Launcher, class... Args>
  void move(Launcher launcher, const Args&... args) const {
    device_.launch(launcher, marks_, args...);
  }

  Tensor select(const Check& check, const AnyCriterion& criterion, const RowMajor& x) const {
    Tensor out = device_.empty({mark_and_wait(check, criterion)}, x.tensor.scalar_type());
    if (out.numel() > 0) move(kernels::compact::gather, x, out.mutable_data_ptr());
    return out;
  }

 private:
  OnDevice device_;
  RowMajor tested_;
  Tensor scratch_;
  kernels::compact::Marks marks_;
};

Tensor masked_select_cuda(const Tensor& x, const Tensor& mask) {
  const auto symbolic_shape = masked_select_shape(x, mask);
  const auto shape = C10_AS_INTARRAYREF_SLOW(symbolic_shape);
  if (x.numel() == 0 || mask.numel() == 0) return at::empty({0}, x.options());
  return Compaction(RowMajor(mask, shape)).select(Check("masked_select"), {}, RowMajor(x, shape));
}

Tensor select(const Tensor& x, kernels::compact::Comparison cmp, const Numeric& value) {
  const OnDevice device(x);
  AnyCriterion criterion;
  Tensor stored;
  if (value.tensor.defined() && value.tensor.is_cuda()) {
    stored = device.scratch(sizeof(kernels::compact::Criterion));
    auto* address = static_cast<kernels::compact::Criterion*>(stored.mutable_data_ptr());
    device.launch(kernels::compact::store_criterion, to_dtype(x.scalar_type()), cmp,
                  to_input(value.tensor), address);
    criterion.stored = address;
  } else {
    criterion.given = to_criterion(x, cmp, value);
  }
  const RowMajor values(x);
  return Compaction(values, Stash::kYes).select(Check("select_if"), criterion, values);
}

template <class Value>
Tensor select_if_cuda(const Tensor& x, std::string_view cmp, const Value& value) {
  return select(x, check_comparison(x, cmp, value), value);
}

Tensor nonzero_cuda(const Tensor& x) {
  check_nonzero(x);
  const Compaction compaction{RowMajor(x)};
  const int64_t count = compaction.mark_and_wait(
      Check("nonzero"), {to_criterion(x, kernels::compact::Comparison::kNe)});
  Tensor out = empty_coordinates(x, count);
  if (out.numel() == 0) return out;
  compaction.move(kernels::compact::list_marks, to_marked_shape(x), count,
                  out.mutable_data_ptr<int64_t>());
  return out;
}

Tensor masked_spread_cuda(const Tensor& values, const Tensor& mask) {
  Tensor out = masked_spread_meta(values, mask);
  if (out.numel() == 0) return out;
  const Compaction compaction{RowMajor(mask)};
  compaction.mark({}, nullptr);
  compaction.move(kernels::compact::spread, RowMajor(values), out.mutable_data_ptr());
  return out;
}

Compacted compact_cuda(at::TensorList xs, const Tensor& mask, std::optional<c10::SymInt> capacity) {
  Compacted out = compact_meta(xs, mask, std::move(capacity));
  const auto& [rows, index, count] = out;
  const Compaction compaction{RowMajor(mask)};
  compaction.mark({}, count.mutable_data_ptr<int64_t>());
  if (index.numel() == 0) return out;
  compaction.move(kernels::compact::list_marks, kernels::compact::MarkedShape{}, index.numel(),
                  index.mutable_data_ptr<int64_t>());
  for (size_t i = 0; i < xs.size(); ++i) {
    if (rows[i].numel() == 0) continue;
    compaction.move(kernels::compact::gather_rows, RowsOf(xs[i]), to_indices(index),
                    rows[i].mutable_data_ptr());
  }
  return out;
}

Tensor uncompact_cuda(const Tensor& rows, const Tensor& index, c10::SymInt size) {
  Tensor out = uncompact_meta(rows, index, std::move(size));
  if (out.numel() == 0) return out;
  const OnDevice device(out);
  const RowsOf from(rows);
  const Tensor scratch =
      device.scratch(kernels::compact::put_rows_scratch_bytes(from, out.size(0)));
  device.launch(kernels::compact::put_rows, from, to_indices(index), out.size(0),
                out.mutable_data_ptr(), scratch.mutable_data_ptr());
  return out;
}

Tensor take_rows_cuda(const Tensor& rows, const Tensor& index) {
  Tensor out = take_rows_meta(rows, index);
  if (out.numel() == 0) return out;
  OnDevice(out).launch(kernels::compact::take_rows, RowsOf(rows), to_indices(index),
                       out.mutable_data_ptr());
  return out;
}

Grouped group_by_key_cuda(const Tensor& keys, c10::SymInt num_keys) {
  Grouped out = group_by_key_meta(keys, std::move(num_keys));
  const OnDevice device(keys);
  const kernels::compact::Grouping grouping = to_grouping(keys, out);
  const Tensor scratch = device.scratch(kernels::compact::group_scratch_bytes(grouping));
  device.launch(kernels::compact::group, grouping, scratch.mutable_data_ptr());
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, CUDA, m) {
  m.impl("masked_select", TORCH_FN(masked_select_cuda));
  m.impl("select_if", TORCH_FN(select_if_cuda<at::Scalar>));
  m.impl("select_if.tensor", TORCH_FN(select_if_cuda<Tensor>));
  m.impl("nonzero", TORCH_FN(nonzero_cuda));
  m.impl("compact", TORCH_FN(compact_cuda));
  m.impl("uncompact", TORCH_FN(uncompact_cuda));
  m.impl("group_by_key", TORCH_FN(group_by_key_cuda));
  m.impl("_masked_spread", TORCH_FN(masked_spread_cuda));
  m.impl("_take_rows", TORCH_FN(take_rows_cuda));
}

}  // namespace cudacourse::ops
