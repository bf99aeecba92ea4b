// Speeds up a function that calls only ATen, without changing it.
#include <ATen/ATen.h>
#include <cudacourse/cudacourse.h>

#include <iostream>

namespace {

at::Tensor clip_outliers(const at::Tensor& x) {
  return x.minimum(x.quantile(0.99, /*dim=*/1, /*keepdim=*/true));
}

void run() {
  const auto device = cudacourse::built_with_cuda() && at::hasCUDA() ? at::kCUDA : at::kCPU;
  const at::Tensor x = at::randn({16, 100'000}, at::device(device));

  cudacourse::Accelerate guard({device});
  const at::Tensor clipped = clip_outliers(x);
  guard.undo();  // or let it go out of scope
  TORCH_CHECK(clipped.equal(clip_outliers(x)), "the result differs from torch's");

  const auto [taken, declined] = guard.counts().at("quantile");
  std::cout << "quantile: " << taken << " taken, " << declined << " declined\n";
}

}  // namespace

int main() {
  try {
    run();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
