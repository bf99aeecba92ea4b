cmake_minimum_required(VERSION 3.25)
project(simulated_gpu LANGUAGES CXX)

find_package(cudacourse REQUIRED)

# The library hides these, so they are compiled again.
get_filename_component(root ../.. ABSOLUTE)
file(GLOB_RECURSE planner ${root}/kernels/evolve/*.cpp)
add_library(simulated_gpu MODULE main.cpp ${planner} ${root}/ops/evolve/problem.cpp
            ${root}/ops/evolve/reversal.cpp ${root}/ops/evolve/reversal_backward.cpp
            ${root}/ops/common/checks.cpp ${root}/ops/common/runtime.cpp)
set_target_properties(simulated_gpu PROPERTIES CXX_VISIBILITY_PRESET hidden)
# A fortified longjmp refuses to change stacks.
target_compile_options(simulated_gpu PRIVATE -O1 -U_FORTIFY_SOURCE)
target_include_directories(simulated_gpu PRIVATE ${root})
target_link_libraries(simulated_gpu PRIVATE cudacourse::cudacourse ${CMAKE_DL_LIBS})

# NVRTC needs no GPU either.
find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  add_executable(compile cuda_compile.cpp ${root}/ops/evolve/cuda_compile.cpp)
  target_include_directories(compile PRIVATE ${root} ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(compile PRIVATE cudacourse::cudacourse)
  include(${root}/cmake/Nvrtc.cmake)
  cudacourse_use_nvrtc(compile)
endif()
