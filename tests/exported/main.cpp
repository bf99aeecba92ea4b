// Runs model.pt2, which AOTInductor made, on inputs.pt, and compares with results.pt.
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include <fstream>
#include <iostream>

namespace {

std::vector<at::Tensor> load(const char* name) {
  std::ifstream file(name, std::ios::binary);
  const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  const auto tuple = torch::jit::pickle_load(bytes).toTuple();
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& each : tuple->elements()) tensors.push_back(each.toTensor());
  return tensors;
}

}  // namespace

int main() try {
  const auto found = torch::inductor::AOTIModelPackageLoader("model.pt2").run(load("inputs.pt"));
  const auto expected = load("results.pt");
  TORCH_CHECK(found.size() == expected.size());
  for (size_t i = 0; i < found.size(); ++i) {
    TORCH_CHECK(found[i].equal(expected[i]), "result ", i, " differs");
  }
  std::cout << found.size() << " results are equal\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
