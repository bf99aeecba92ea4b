// What compaction reads.
#pragma once

#include "kernels/common/indices.h"
#include "kernels/common/layout.h"
#include "kernels/common/unit.h"

namespace cudacourse::kernels::compact {

template <bool kContiguous>
CUDACOURSE_HOST_DEVICE int64_t offset_in(const Layout<1>& layout, int64_t index) {
  return kContiguous ? index : layout.offsets(index)[0];
}

// A tensor's elements in row-major order. There may be none.
struct Elements {
  const void* data = nullptr;
  int64_t bytes = 1;  // of one element
  Layout<1> layout;

  template <class T>
  CUDACOURSE_HOST_DEVICE const T* as() const {
    return static_cast<const T*>(data);
  }

  template <class T, bool kContiguous>
  CUDACOURSE_HOST_DEVICE const T& at(int64_t index) const {
    return as<T>()[offset_in<kContiguous>(layout, index)];
  }
};

// A tensor's rows, counted in units: the widest accesses that are aligned throughout.
struct Rows {
  const void* data = nullptr;
  int64_t unit_bytes = 1;
  int64_t count = 0;
  int64_t pitch = 0;  // from one row to the next
  Divider width;      // of a row
  Layout<1> layout;   // of a row

  int64_t row_bytes() const { return layout.count * unit_bytes; }

  template <class T, bool kContiguous>
  CUDACOURSE_HOST_DEVICE const T& unit(int64_t row, int64_t column) const {
    return static_cast<const T*>(data)[row * pitch + offset_in<kContiguous>(layout, column)];
  }
};

}  // namespace cudacourse::kernels::compact
