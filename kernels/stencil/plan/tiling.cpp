// Completes any kernel's tiling, by what the stencil's boundaries and tensors allow.
#include "kernels/stencil/plan/tiling.h"

namespace cudacourse::kernels::stencil {
namespace {

bool can_move_packs(const Stencil& s, int n) {
  const Field& field = s.fields[n];
  const int64_t pack = pack_cells(s);
  const auto keeps_alignment = [&](int a) {
    return s.axes[a].in == 1 || field.strides[a] % pack == 0;
  };
  return reinterpret_cast<uintptr_t>(field.data) % (pack * size_of(field.dtype)) == 0 &&
         field.strides[kX] == 1 && s.steps * s.axes[kX].shift() % pack == 0 &&
         keeps_alignment(kY) && keeps_alignment(kZ) && s.batch.strides_divide(n, pack);
}

}  // namespace

TileAxis cover(const Axis& axis, int64_t core, int64_t span, int64_t lead) {
  return {static_cast<int>(core),
          static_cast<int>(span),
          static_cast<int>(lead),
          is_bounded(axis, false),
          core,
          Divider(ceil_div(axis.out, core))};
}

Tiling make_tiling(const Stencil& s, const std::array<TileAxis, 3>& axes, int64_t buffer) {
  const auto& [deep, down, across] = axes;
  const int pack = static_cast<int>(pack_cells(s));
  Tiling tiling{axes};
  tiling.slice = deep.span > 1 ? down.span * across.span : 0;
  tiling.buffer = static_cast<int>(buffer);
  tiling.rows = deep.span * down.span;
  tiling.halo_in_body = s.steps > 1 || across.span <= round_up_bits(across.core, 1 << 30);
  tiling.row_packs = (tiling.halo_in_body ? across.span : across.core) / pack;
  tiling.front_bytes = static_cast<int>(front_bytes(s, tiling.rows));

  if (across.spacing % pack != 0) return tiling;
  tiling.packed = s.out_pitch % pack == 0 || s.batch.count * s.axes[kZ].out * s.axes[kY].out == 1;
  for (int n = Stencil::kInput; n < Stencil::kFields; ++n)
    tiling.packed |= can_move_packs(s, n) << (n + 1);
  return tiling;
}

}  // namespace cudacourse::kernels::stencil
