// Asks about calls on 2^50 elements, which no machine could allocate or compute.
#include <ATen/ops/ones.h>
#include <cudacourse/cudacourse.h>

#include <iostream>
#include <source_location>

namespace {

namespace cc = cudacourse;

// call(good) must be accepted. call(bad) must not be, and must still throw if it is made.
template <class Argument, class Call>
void ask(const Argument& good, const Argument& bad, Call call,
         std::source_location at = std::source_location::current()) {
  TORCH_CHECK(cc::accepts([&] { call(good); }), "refused at line ", at.line());
  TORCH_CHECK(!cc::accepts([&] { call(bad); }), "accepted at line ", at.line());
  try {
    call(bad);
  } catch (const c10::Error&) {
    return;
  }
  TORCH_CHECK(false, "no error at line ", at.line());
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test, as it should
int main() {
  const auto huge = [](at::ScalarType dtype) {
    return at::ones({}, dtype).expand({1, 1, 1 << 25, 1 << 25});
  };
  const at::Tensor x = huge(at::kFloat).requires_grad_(), complex = huge(at::kComplexFloat);
  const at::Tensor mask = huge(at::kBool), window = at::ones({3, 3});
  using Given = const at::Tensor&;

  ask(x, complex, [&](Given a) { cc::add(a, x); });
  ask(x, complex, [&](Given a) { cc::var_mean(a, 0); });
  ask(x, complex, [&](Given a) { cc::linear_scan(a, x, 3); });
  ask(x, complex, [&](Given a) { cc::histc(a, 10); });
  ask(x, complex, [&](Given a) { cc::select_if(a, "gt", 0); });
  ask(x, complex, [&](Given a) { cc::nonzero(a); });
  ask(x, complex, [&](Given a) { cc::stencil(a, window); });
  ask(x, complex, [&](Given a) { cc::ssim(a, x); });
  ask(x, complex, [&](Given a) { cc::topk(a, 5); });
  ask(x, complex, [&](Given a) { cc::quantile(a, 0.5); });
  ask(0.9, 9.0, [&](double top_p) { cc::sample(x, {.top_p = top_p}); });
  ask(mask, x, [&](Given a) { cc::masked_select(x, a); });
  ask(mask, x, [&](Given a) { cc::bincount(a, 2); });
  ask(window.slice(0, 1), window, [&](Given matrix) { cc::warp_affine(x, matrix); });
  ask(3, 4, [&](int dim) { cc::cumsum(x, dim); });
  ask(3, 4, [&](int dim) { cc::transpose(x, 2, dim); });
  ask(1, -1, [&](int radius) { cc::box_sum(x, radius); });
  ask(1, -1, [&](int size) { cc::uncompact(x, at::ones({1}, at::kLong), size); });
  const at::Tensor first = at::ones({1}, at::kLong);
  ask(first, window, [&](Given index) { cc::gather_rows(x, index); });
  ask(first, window, [&](Given offsets) { cc::softmax(x, 2, offsets); });
  ask(first, window, [&](Given offsets) { cc::segment_reduce(x, offsets, "amax"); });
  ask(1, -1, [&](int size) { cc::scatter_reduce(x, first, size, "amax"); });

  TORCH_CHECK(cc::sum(window).item<float>() == 9, "calls no longer run");
  const at::Tensor logits = window.cumsum(1);
  const cc::SampleOptions two{.top_k = at::ones({3}, at::kLong).mul(2),
                              .uniform = at::ones({}).div(5)};
  TORCH_CHECK(cc::sample(logits, two).eq(1).all().item<bool>(), "the settings are mixed up");
  std::cout << "every answer is right\n";
}
