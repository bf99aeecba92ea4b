// The pipeline's events and buffers, on devices that punish a missing wait.
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <cudacourse/cudacourse.h>

#include <iostream>

#include "device.h"

namespace {

using at::Tensor;
using cudacourse::pipeline;
using cudacourse::Tensors;
using namespace simulated;

constexpr int64_t kRows = 103, kStep = 7;  // rows of one int64, and those of a chunk

struct Setting {
  bool pinned;
  cudacourse::PipelineOptions options;

  Tensor host(int64_t rows) const {
    return at::empty({rows}, at::dtype(at::kLong).pinned_memory(pinned));
  }
  Tensor input(int64_t rows = kRows) const { return host(rows).copy_(at::arange(rows).square()); }
};

// Queues out = formula(x) on the device.
Tensor kernel(const Tensor& x, const std::function<Tensor(const Tensor&)>& formula,
              Tensor out = {}) {
  if (!out.defined()) out = at::empty(x.sizes(), x.options());
  launch([formula, x = alias(x), out = alias(out)] { out.copy_(formula(x)); });
  return out;
}

// Its temporary is freed while the device may still need it.
Tensors negate(const Tensors& chunk) {
  return {kernel(kernel(chunk[0], &Tensor::neg), [](const Tensor& x) { return x.clone(); })};
}

void joins(Setting setting) {
  const Tensor x = setting.input();
  TORCH_CHECK(pipeline(negate, x, setting.options)[0].equal(x.neg()));
  setting.options.out = {x};
  pipeline(negate, x, setting.options);
  TORCH_CHECK(x.equal(setting.input().neg()));
}

void trims_halos(Setting setting) {
  const auto differences = [](const Tensor& x) { return at::cat({x.slice(0, 0, 1), x.diff()}); };
  const auto fn = [&](const Tensors& chunk) {
    return Tensors{kernel(chunk[1], differences), chunk[0]};
  };
  const Tensor x = setting.input(), strided = setting.input(2 * kRows).slice(0, 0, {}, 2);
  setting.options.halo = 2;
  const Tensors results = pipeline(fn, {x, strided}, setting.options);
  TORCH_CHECK(results[0].equal(differences(strided)) && results[1].equal(x));
}

void folds_in_order(Setting setting) {
  setting.options.reduce = [](const Tensors& total, const Tensors& next) {
    return Tensors{at::cat({total[0], next[0]})};
  };
  TORCH_CHECK(pipeline(negate, setting.input(), setting.options)[0].equal(setting.input().neg()));
}

void lets_fn_reuse_its_result(const Setting& setting) {
  std::array<Tensor, 2> buffers;
  const auto fn = [&](const Tensors& chunk) {
    Tensor& buffer = buffers.at(chunk[0].get_device());
    if (!buffer.defined()) buffer = at::empty({kStep}, chunk[0].options());
    return Tensors{kernel(chunk[0], &Tensor::neg, buffer.narrow(0, 0, chunk[0].size(0)))};
  };
  TORCH_CHECK(pipeline(fn, setting.input(), setting.options)[0].equal(setting.input().neg()));
}

void lets_fn_keep_its_chunks(const Setting& setting) {
  Tensors kept;
  pipeline([&](const Tensors& chunk) { return Tensors{kept.emplace_back(chunk[0])}; },
           setting.input(), setting.options);
  for (size_t i = 0; i < kept.size(); ++i) {
    TORCH_CHECK(kept[i].device() == setting.options.devices[i % setting.options.devices.size()]);
    TORCH_CHECK(alias(kept[i]).equal(setting.input().split(kStep)[i]));
  }
}

void follows_the_callers_stream(const Setting& setting) {
  const Tensor x = setting.host(kRows).zero_();
  launch([x] { x.fill_(5); });
  TORCH_CHECK(pipeline(negate, x, setting.options)[0].eq(-5).all().item<bool>());
}

// While a chunk's computing is still to run, the copy streams alone bring that chunk up and the one
// before it down.
void overlaps(Setting setting) {
  auto& options = setting.options;
  if (eager_streams().any() || options.streams < 3 || options.devices.size() > 1) return;
  const c10::impl::VirtualGuardImpl guard(kType);
  const Tensor x = setting.input().add_(1), out = setting.host(kRows).zero_();
  int64_t issued = 0, computed = 0;
  const auto fn = [&](const Tensors& chunk) {
    launch([&] { ++computed; });
    for (int s = 1; s < kStreams; ++s) {
      guard.getStreamFromGlobalPool(guard.getDevice()).synchronize();
    }
    const int64_t first = kStep * issued;
    TORCH_CHECK(computed == issued++ && alias(chunk[0])[0].equal(x[first]));
    TORCH_CHECK(!setting.pinned || out.slice(0, 0, first).equal(x.slice(0, 0, first)));
    return chunk;
  };
  options.out = {out};
  pipeline(fn, x, options);
}

void bounds_its_memory(const Setting& setting) {
  const auto peaks = [&](int64_t rows) {
    const Tensor x = setting.input(rows);
    const size_t before = pinned_memory().most = pinned_memory().now;
    device_memory().most = 0;
    pipeline(negate, x, setting.options);
    return std::pair(device_memory().most, pinned_memory().most - before);
  };
  const auto [device, pinned] = peaks(kRows * 2);
  TORCH_CHECK(peaks(kRows * 20) == std::pair(device, pinned));
  const size_t devices = setting.options.devices.size();
  const size_t ring = setting.options.streams * devices * setting.options.chunk_bytes;
  TORCH_CHECK(device <= 2 * ring + 3 * setting.options.chunk_bytes);
  TORCH_CHECK(pinned == (setting.pinned ? 1 : 2) * ring);
}

template <class Error>
bool throws(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error&) {
    return true;
  }
  return false;
}

void survives_errors(const Setting& setting) {
  int calls = 0;
  const auto fn = [&](const Tensors& chunk) {
    Tensors results = negate(chunk);
    if (++calls == 6) throw std::domain_error("from fn");
    return results;
  };
  TORCH_CHECK(throws<std::domain_error>([&] { pipeline(fn, setting.input(), setting.options); }));
  for (size_t chunks = 0; chunks < 3; ++chunks) {
    device_memory().limit = chunks * setting.options.chunk_bytes;
    TORCH_CHECK(
        throws<c10::OutOfMemoryError>([&] { pipeline(negate, setting.input(), setting.options); }));
    TORCH_CHECK(unfinished_work() == 0);
  }
  device_memory().limit = SIZE_MAX;
}

void check(const Setting& setting) {
  const std::vector<std::function<void(Setting)>> tests{joins,
                                                        trims_halos,
                                                        folds_in_order,
                                                        lets_fn_reuse_its_result,
                                                        lets_fn_keep_its_chunks,
                                                        follows_the_callers_stream,
                                                        overlaps,
                                                        bounds_its_memory,
                                                        survives_errors};
  for (const auto& test : tests) {
    test(setting);
    TORCH_CHECK(unfinished_work() == 0 && device_memory().now == 0 && pinned_memory().now == 0);
    TORCH_CHECK(c10::impl::VirtualGuardImpl(kType).getDevice().index() == 0);
  }
}

}  // namespace

int main() try {
  install();
  const std::vector<at::Device> one{{kType, 0}}, two{{kType, 1}, {kType, 0}};
  int settings = 0;
  for (int eager = 0; eager < 1 << kStreams; ++eager) {
    eager_streams() = eager;
    for (const int streams : {1, 2, 3, 5}) {
      for (const auto& devices : {one, two}) {
        for (const bool pinned : {false, true}) {
          check({pinned, {.chunk_bytes = 8 * kStep, .streams = streams, .devices = devices}});
          ++settings;
        }
      }
    }
  }
  std::cout << settings << " settings pass\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
