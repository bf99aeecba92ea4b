// Runs a wave on a ring from the text of its step, and checks it and its gradient against a loop.
#include <ATen/ATen.h>
#include <cudacourse/cudacourse.h>
#include <torch/csrc/autograd/autograd.h>

#include <iostream>
#include <utility>
#include <vector>

namespace {

// docs/evolve-programs.md defines this text.
constexpr const char* kProgram = R"(evolve 1
grid x
periodic x
state u float64 x
state before float64 x
constant c2 float64 x
output frames float64 x

left = shift u -1
right = shift u 1
around = add left right
twice = mul u 2
curvature = sub around twice
push = mul c2 curvature
coast = sub twice before
new = add coast push

set u new
set before u
set frames new
)";
constexpr int64_t kSteps = 500;
constexpr int64_t kEvery = 100;

void run() {
  const bool gpu = cudacourse::built_with_cuda() && at::hasCUDA();
  const auto options = at::dtype(at::kDouble).device(gpu ? at::kCUDA : at::kCPU);
  const at::Tensor x = at::linspace(-1, 1, 1000, options);
  const at::Tensor pulse = at::exp(-200 * x * x);
  const at::Tensor c2 = (0.5 + 0.4 * x.cos()).requires_grad_();

  // The last u and before, and then the frames.
  const std::vector<at::Tensor> results =
      cudacourse::evolve(kProgram, {pulse, pulse}, {c2}, /*per_step=*/{}, kSteps, {kEvery});

  at::Tensor u = pulse;
  at::Tensor before = pulse;
  std::vector<at::Tensor> frames;
  for (int64_t t = 1; t <= kSteps; ++t) {
    before = std::exchange(u, 2 * u - before + c2 * (u.roll(1) + u.roll(-1) - 2 * u));
    if (t % kEvery == 0) frames.push_back(u);
  }
  TORCH_CHECK(at::allclose(results[0], u), "the last state differs from the loop's");
  TORCH_CHECK(at::allclose(results[2], at::stack(frames)), "the frames differ from the loop's");
  const auto gradient = [&](const at::Tensor& last) {
    return torch::autograd::grad({last.square().sum()}, {c2})[0];
  };
  TORCH_CHECK(at::allclose(gradient(results[0]), gradient(u)), "the gradient differs");
  std::cout << kSteps << " steps on " << u.device() << " and their gradient match the loop\n";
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
