// compile CAPABILITY SOURCE...: compiles generated kernels as the library does, cache and all, and
// prints a hash of each one's code.
#include "ops/evolve/cuda_compile.h"

#include <fstream>
#include <iostream>

int main(int count, char** arguments) {
  for (int i = 2; i < count; ++i) {
    std::ifstream file(arguments[i]);
    const std::string source(std::istreambuf_iterator<char>(file), {});
    const std::string code = cudacourse::ops::compile_kernel(source, std::stoi(arguments[1]));
    std::cout << std::hash<std::string>{}(code) << '\n';
  }
}
