#include "kernels/common/card.h"

#include <vector>

namespace cudacourse::kernels {

const Card& current_card() {
  static const std::vector<Card> all = [] {
    int count = 0;
    cudaGetDeviceCount(&count);
    std::vector<Card> cards(count);
    for (int d = 0; d < count; ++d) {
      cudaDeviceGetAttribute(&cards[d].multiprocessors, cudaDevAttrMultiProcessorCount, d);
      cudaDeviceGetAttribute(&cards[d].shared_bytes_per_block,
                             cudaDevAttrMaxSharedMemoryPerBlockOptin, d);
      cards[d].shared_bytes_per_block -= kStaticSharedBytes;
      int clusters = 0;
      cudaDeviceGetAttribute(&clusters, cudaDevAttrClusterLaunch, d);
      cards[d].has_clusters = clusters != 0;
    }
    return cards;
  }();
  int device = 0;
  cudaGetDevice(&device);
  return all.at(device);
}

}  // namespace cudacourse::kernels
