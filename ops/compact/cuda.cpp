// Compaction on CUDA.
#include "ops/common/cuda.h"

#include <c10/cuda/CUDAFunctions.h>

#include "kernels/common/card.h"
#include "kernels/compact/rows.h"
#include "ops/common/dense.h"
#include "ops/common/runtime.h"
#include "ops/compact/run.h"

namespace cudacourse::ops {
namespace {

using namespace kernels::compact;

// Whether a sector holds at most two elements of a row, and other tiles use the rest of it.
bool is_transposed(const RowMajor& x) {
  const int64_t stride = x.layout.strides[0][0];
  return stride * x.bytes >= kernels::kSectorBytes / 2 &&
         stride * x.layout.row_length() > int64_t{2} * Marks::kTile &&
         x.layout.count == x.tensor.numel() && x.tensor.is_non_overlapping_and_dense();
}

// The first step of compaction, and the scratch that it leaves for the second.
class Marking {
 public:
  Marking(const OnGpu& device, RowMajor tested, Stash stash = Stash::kNo)
      : device_(device),
        tested_(std::move(tested)),
        scratch_(OnGpu::scratch(Marks(tested_, stash, nullptr).scratch_bytes)),
        marks_(tested_, stash, scratch_.get()) {}

  const Marks& marks() const { return marks_; }

  void run(const AnyCriterion& criterion, int64_t* total) const {
    device_.launch(mark, tested_, criterion, marks_, total);
  }

  // The GPU writes the total straight to the host, which spares a copy. The host watches for it
  // for a while, since it arrives before word of the kernel's end does.
  int64_t run_and_wait(const Check& check, const AnyCriterion& criterion) const {
    check.that(
        !is_capturing(tested_.tensor.device()),
        "it waits for the size of its result, so a CUDA graph cannot capture it. Use compact");
    // This may raise, which it must not do while the GPU has yet to write.
    if (c10::cuda::warning_state().get_sync_debug_mode() != c10::cuda::SyncDebugMode::L_DISABLED) {
      c10::cuda::warn_or_error_on_sync();
    }
    const Tensor total = at::detail::empty_cpu({}, at::kLong, /*pin_memory=*/true);
    volatile int64_t* count = total.mutable_data_ptr<int64_t>();
    *count = -1;
    run(criterion, total.mutable_data_ptr<int64_t>());
    constexpr int kLooks = 1 << 20;  // about half a millisecond
    for (int look = 0; look < kLooks && *count < 0; ++look) continue;
    if (*count < 0) C10_CUDA_CHECK(cudaStreamSynchronize(device_.stream()));
    return *count;
  }

  Tensor select(const Check& check, const AnyCriterion& criterion, const RowMajor& x) const {
    Tensor out = device_.empty({run_and_wait(check, criterion)}, x.tensor.scalar_type());
    if (out.numel() == 0) return out;
    const bool reorders =
        is_transposed(x) && out.numel() >= std::max(x.layout.count / 4, kFewestToReorder);
    const std::optional copy =
        reorders ? std::optional(RowMajor(contiguous_by_tiles(x.tensor))) : std::nullopt;
    device_.launch(gather, marks_, copy ? *copy : x, out.mutable_data_ptr());
    return out;
  }

 private:
  const OnGpu& device_;
  RowMajor tested_;
  c10::DataPtr scratch_;
  Marks marks_;
};

struct Gpu : OnGpu {
  using OnGpu::OnGpu;

  Tensor masked_select(const RowMajor& x, RowMajor mask) const {
    return Marking(*this, std::move(mask)).select(Check("masked_select"), {}, x);
  }

  Tensor select_if(const Tensor& x, Comparison cmp, const Numeric& value) const {
    const bool is_on_gpu = value.tensor.defined() && value.tensor.is_cuda();
    const auto memory = scratch(is_on_gpu ? sizeof(Criterion) : 0);
    auto* stored = static_cast<Criterion*>(memory.get());
    if (is_on_gpu)
      launch(store_criterion, to_dtype(x.scalar_type()), cmp, to_input(value.tensor), stored);
    const AnyCriterion criterion{is_on_gpu ? Criterion{} : ops::to_criterion(x, cmp, value),
                                 stored};
    const RowMajor values(x);
    return Marking(*this, values, Stash::kYes).select(Check("select_if"), criterion, values);
  }

  Tensor nonzero(const Tensor& x, const Criterion& criterion) const {
    const Marking marking(*this, RowMajor(x));
    const int64_t count = marking.run_and_wait(Check("nonzero"), {criterion});
    Tensor out = empty_coordinates(x, count);
    if (out.numel() == 0) return out;
    launch(list_marks, marking.marks(), to_marked_shape(x), count, out.mutable_data_ptr<int64_t>());
    return out;
  }

  void spread(const Tensor& values, const Tensor& mask, const Tensor& out) const {
    const Marking marking(*this, RowMajor(mask));
    marking.run({}, nullptr);
    launch(kernels::compact::spread, marking.marks(), RowMajor(values), out.mutable_data_ptr());
  }

  void compact(at::TensorList xs, const Tensor& mask, const Compacted& out) const {
    const auto& [rows, index, count] = out;
    const Marking marking(*this, RowMajor(mask));
    marking.run({}, count.mutable_data_ptr<int64_t>());
    if (index.numel() == 0) return;
    launch(list_marks, marking.marks(), MarkedShape{}, index.numel(),
           index.mutable_data_ptr<int64_t>());
    for (size_t i = 0; i < xs.size(); ++i) {
      if (rows[i].numel() == 0) continue;
      launch(kernels::compact::gather_rows, marking.marks(), RowsOf(xs[i]), to_indices(index),
             rows[i].mutable_data_ptr());
    }
  }

  void uncompact(const Tensor& rows, kernels::Indices index, const Tensor& out) const {
    const RowsOf from(rows);
    launch(put_rows, from, index, out.size(0), out.mutable_data_ptr(),
           scratch(put_rows_scratch_bytes(from, out.size(0))).get());
  }

  void take_rows(const Tensor& rows, kernels::Indices index, const Tensor& out) const {
    launch(kernels::compact::take_rows, RowsOf(rows), index, out.mutable_data_ptr());
  }

  void group(const Grouping& grouping) const {
    launch(kernels::compact::group, grouping, scratch(group_scratch_bytes(grouping)).get());
  }
};

}  // namespace

CUDACOURSE_BIND(CUDA, Compactions<Gpu>)
CUDACOURSE_BIND(CUDA, Selections<Gpu>)

}  // namespace cudacourse::ops
