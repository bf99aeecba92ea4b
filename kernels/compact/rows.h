// Moves rows by an index. `out` is dense and aligned, and no row is empty.
#pragma once

#include "kernels/common/stream.h"
#include "kernels/compact/elements.h"

namespace cudacourse::kernels::compact {

// out[i] = rows[index[i]], or zeros where that is out of range.
cudaError_t take_rows(const Rows& rows, const Indices& index, void* out, cudaStream_t stream);

// `size` rows of zeros, with out[index[i]] = rows[i] where that is in range. The last such i wins.
size_t put_rows_scratch_bytes(const Rows& rows, int64_t size);
cudaError_t put_rows(const Rows& rows, const Indices& index, int64_t size, void* out, void* scratch,
                     cudaStream_t stream);

}  // namespace cudacourse::kernels::compact
