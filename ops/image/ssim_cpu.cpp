// SSIM on the CPU: the separable stencil blurs the four moments, of a few images at a time.
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>
#include <cudacourse/cudacourse.h>

#include "ops/common/cpu.h"
#include "ops/common/library.h"
#include "ops/image/image.h"
#include "ops/stencil/stencil.h"

namespace cudacourse::ops {
namespace {

using kernels::Moments;

constexpr int64_t kPixelsAtOnce = 1 << 18;
constexpr int64_t kCostOfPixel = 8;

// A contiguous tensor whose first dimension is the four moments.
template <class A>
class MomentPlanes {
 public:
  explicit MomentPlanes(const Tensor& tensor)
      : data_(tensor.mutable_data_ptr<A>()), count_(tensor.numel() / 4) {}

  int64_t count() const { return count_; }

  Moments<A> operator[](int64_t i) const {
    return {{data_[i], data_[count_ + i], data_[2 * count_ + i], data_[3 * count_ + i]}};
  }

  void set(int64_t i, const Moments<A>& moments) const {
    for (int64_t k = 0; k < 4; ++k) data_[k * count_ + i] = moments.values[k];
  }

 private:
  A* data_;
  int64_t count_;
};

// Some of the images, contiguous and in the type A, and the moments of their windows.
template <class A>
struct Part {
  Tensor x;
  Tensor y;
  std::array<Tensor, 2> weights;
  Tensor moments;

  Part(const kernels::Ssim& s, const Tensor& given_x, const Tensor& given_y, std::string_view mode)
      : x(given_x.to(c10::CppTypeToScalarType<A>::value).contiguous()),
        y(given_y.to(x.scalar_type()).contiguous()) {
    weights.fill(at::tensor(at::ArrayRef<double>(s.weights.data(), 2 * s.radius + 1)));
    const Tensor powers = at::empty({4, x.size(0), x.size(1), x.size(2), x.size(3)}, x.options());
    parallel_tasks(x.numel(), 1,
                   [to = MomentPlanes<A>(powers), xs = x.const_data_ptr<A>(),
                    ys = y.const_data_ptr<A>()](int64_t i) {
                     const A u = xs[i] + ys[i];
                     const A v = xs[i] - ys[i];
                     to.set(i, {{u, v, u * u, v * v}});
                   });
    moments = cudacourse::separable_stencil(powers, weights, mode);
  }
};

// Calls use(part, own) for each part, where own(tensor) is the part's slice of a batch.
template <class Use>
void for_each_part(const kernels::Ssim& s, const Tensor& x, const Tensor& y, std::string_view mode,
                   const Use& use) {
  const int64_t step = ceil_div(kPixelsAtOnce, x.numel() / s.x.count);
  kernels::with_float_accumulator(s.compute(), [&]<class A>() {
    for (int64_t first = 0; first < s.x.count; first += step) {
      const auto own = [=](const Tensor& batch) { return batch.slice(0, first, first + step); };
      use(Part<A>(s, own(x), own(y), mode), own);
    }
  });
}

Tensor ssim_cpu(const Tensor& x, const Tensor& y, double data_range, int64_t window, double sigma,
                std::string_view mode) {
  Tensor out = ssim_meta(x, y, data_range, window, sigma, mode);
  if (x.numel() == 0) return out.fill_(std::numeric_limits<double>::quiet_NaN());
  const kernels::Ssim s = describe_ssim(x, y, data_range, window, sigma, mode);
  for_each_part(s, x, y, mode, [&]<class A>(const Part<A>& part, const auto& own) {
    const MomentPlanes<A> moments(part.moments);
    const Tensor map = at::empty({part.x.size(0), moments.count() / part.x.size(0)}, out.options());
    parallel_tasks(moments.count(), kCostOfPixel,
                   [moments, similarity = s.similarity<A>(), to = map.mutable_data_ptr<A>()](
                       int64_t i) { to[i] = similarity.value(moments[i]); });
    own(out).copy_(cudacourse::mean(map, 1));
  });
  return out;
}

// Returns the part's gradients of x and y, stacked. `gradient` is contiguous.
template <class A>
Tensor part_gradients(const kernels::Ssim& s, const Part<A>& part, const Tensor& gradient,
                      std::string_view mode) {
  const MomentPlanes<A> moments(part.moments);
  const int64_t each = moments.count() / part.x.size(0);
  const A* seeds = gradient.const_data_ptr<A>();
  const auto similarity = s.similarity<A>();
  parallel_tasks(moments.count(), kCostOfPixel, [=](int64_t i) {
    moments.set(i, similarity.slopes(moments[i], seeds[i / each] / static_cast<A>(each)));
  });

  Tensor blurred = separable_adjoint(part.moments, part.weights, mode);
  const MomentPlanes<A> slopes(blurred);
  const A* xs = part.x.template const_data_ptr<A>();
  const A* ys = part.y.template const_data_ptr<A>();
  parallel_tasks(slopes.count(), 1, [=](int64_t i) {
    const auto both = kernels::pixel_gradients(slopes[i], xs[i], ys[i]);
    slopes.set(i, {{both[0], both[1]}});
  });
  return blurred.slice(0, 0, 2);
}

std::vector<Tensor> ssim_gradients_cpu(const Tensor& x, const Tensor& y, const Tensor& gradient,
                                       double data_range, int64_t window, double sigma,
                                       std::string_view mode, std::array<bool, 2> needs) {
  auto outs = ssim_gradients_meta(x, y, gradient, data_range, window, sigma, mode, needs);
  if (x.numel() == 0) return outs;
  const kernels::Ssim s = describe_ssim(x, y, data_range, window, sigma, mode);
  for_each_part(s, x, y, mode, [&](const auto& part, const auto& own) {
    const Tensor both = part_gradients(s, part, own(gradient).contiguous(), mode);
    if (needs[0]) own(outs.front()).copy_(both[0]);
    if (needs[1]) own(outs.back()).copy_(both[1]);
  });
  return outs;
}

}  // namespace

TORCH_LIBRARY_IMPL(cudacourse, CPU, m) {
  m.impl("ssim", TORCH_FN(ssim_cpu));
  m.impl("_ssim_gradients", TORCH_FN(ssim_gradients_cpu));
}

}  // namespace cudacourse::ops
