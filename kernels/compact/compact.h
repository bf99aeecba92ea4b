// Ordered stream compaction, in two steps. `mark` tests each element, records the answer in one
// bit, its mark, and counts the marks. Any number of launches then move things by those marks.
// Between the two steps, the caller can read the count and allocate exactly that much.
//
// A marked element's rank is the number of marks before it, and so its position in the output.
#pragma once

#include "kernels/common/stream.h"
#include "kernels/compact/comparison.h"
#include "kernels/compact/elements.h"

namespace cudacourse::kernels::compact {

// Whether the elements that are tested are also the ones that will be gathered. If so, a tile that
// keeps at most half of them writes those to scratch memory, its stash, instead of writing its
// marks. Writing them and reading them back moves fewer bytes than reading the tile again.
enum class Stash : uint8_t { kNo, kYes };

// A view of the scratch memory that leads from the first step to the second.
struct Marks {
  static constexpr int kWordsPerTile = 256;
  static constexpr int kTile = 32 * kWordsPerTile;
  static constexpr int kStashed = kTile / 2;

  int64_t elements;
  int64_t tiles;
  void* stash = nullptr;       // if not null, kStashed elements for each tile
  uint32_t* words = nullptr;   // bit i of word w marks element 32 w + i; zero past the last element
  uint16_t* counts = nullptr;  // how many elements each tile marks
  int64_t* starts = nullptr;   // and how many come before it, with the total at the end
  size_t scratch_bytes = 0;

  // With null `scratch`, this only works out scratch_bytes.
  Marks(const Elements& tested, Stash stashes, void* scratch);

  CUDACOURSE_HOST_DEVICE bool is_stashed(int count) const {
    return stash != nullptr && count <= kStashed;
  }
};

// A Criterion from the host, or one that only the device has.
struct AnyCriterion {
  Criterion given;
  const Criterion* stored = nullptr;  // if not null, it replaces `given`
};

// Works out the criterion of `x cmp value` on the device, for an `x` of that dtype.
cudaError_t store_criterion(DType dtype, Comparison cmp, Input value, Criterion* out,
                            cudaStream_t stream);

// Also writes the number of marks to `total`, unless that is null. It may be in pinned host memory.
cudaError_t mark(const Elements& tested, const AnyCriterion& criterion, const Marks& marks,
                 int64_t* total, cudaStream_t stream);

// Copies the marked elements of `x` to `out`, in order.
cudaError_t gather(const Marks& marks, const Elements& x, void* out, cudaStream_t stream);

// The reverse of gather: the marked element of rank r in dense `out` receives values[r], if there
// is one. All others receive zero.
cudaError_t spread(const Marks& marks, const Elements& values, void* out, cudaStream_t stream);

// The shape that the marked elements lie in. The first size is not needed.
struct MarkedShape {
  static constexpr int kMostRank = 64;

  int rank = 1;
  std::array<Divider, kMostRank> sizes{};

  CUDACOURSE_HOST_DEVICE void write_coordinates(int64_t index, int64_t* out, int64_t pitch) const {
    CUDACOURSE_NO_UNROLL
    for (int d = rank - 1; d > 0; --d) out[d * pitch] = sizes[d].divmod(index);
    *out = index;
  }
};

// Fills a [rank, capacity] matrix with the coordinates of the first marks, and then with -1.
cudaError_t list_marks(const Marks& marks, const MarkedShape& shape, int64_t capacity, int64_t* out,
                       cudaStream_t stream);

// Fills `out` with the first marked rows, and then with zeros. `listed` is from list_marks, and has
// an entry for each row of `out`.
cudaError_t gather_rows(const Marks& marks, const Rows& rows, const Indices& listed, void* out,
                        cudaStream_t stream);

}  // namespace cudacourse::kernels::compact
