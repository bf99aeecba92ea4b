cmake_minimum_required(VERSION 3.25)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(cudacourse VERSION ${version} LANGUAGES CXX)

set(CUDACOURSE_CUDA AUTO CACHE STRING "Build the CUDA kernels: ON, OFF, or AUTO if torch has CUDA")
option(CUDACOURSE_WERROR "Treat compiler warnings as errors" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/LibTorch.cmake)
if(CUDACOURSE_TORCH_VERSION VERSION_LESS 2.11)
  message(FATAL_ERROR "cudacourse needs torch 2.11 or newer, but ${CUDACOURSE_TORCH_ROOT} is "
                      "${CUDACOURSE_TORCH_VERSION}")
endif()
include(cmake/ChooseCuda.cmake)

file(GLOB_RECURSE op_sources CONFIGURE_DEPENDS ops/*.cpp)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS kernels/*.cu kernels/*.cpp)
if(NOT CUDACOURSE_WITH_CUDA)
  list(FILTER op_sources EXCLUDE REGEX "/cuda[a-z_]*\\.cpp$")
endif()
# The CPU runs evolve's programs too.
file(GLOB program_sources CONFIGURE_DEPENDS kernels/evolve/*.cpp kernels/evolve/gradient/*.cpp)
list(APPEND op_sources ${program_sources})
list(REMOVE_ITEM kernel_sources ${program_sources})

add_library(cudacourse SHARED ${op_sources})
add_library(cudacourse::cudacourse ALIAS cudacourse)
set(nvidia "$ORIGIN/../../nvidia")
set_target_properties(cudacourse PROPERTIES
  EXPORT_NAME library
  CXX_EXTENSIONS OFF
  CXX_SCAN_FOR_MODULES OFF
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  # Beside torch in site-packages.
  INSTALL_RPATH "$ORIGIN/../../torch/lib;${nvidia}/cu${CUDACOURSE_TORCH_CUDA}/lib;${nvidia}/cuda_nvrtc/lib")
# A plain CMake install also remembers where torch was. CMake would leave out a torch that lies
# inside the source folder, as that of .venv does.
if(CMAKE_INSTALL_RPATH_USE_LINK_PATH OR NOT DEFINED CMAKE_INSTALL_RPATH_USE_LINK_PATH)
  set_property(TARGET cudacourse PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
  set_property(TARGET cudacourse APPEND PROPERTY INSTALL_RPATH "${CUDACOURSE_TORCH_ROOT}/lib")
endif()
target_compile_features(cudacourse PUBLIC cxx_std_20)
target_include_directories(cudacourse
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/ops/include> $<INSTALL_INTERFACE:include>
  PRIVATE ${PROJECT_SOURCE_DIR})
# Without contraction, a loop's vector body and its scalar tail round alike.
# Without traps, which change no result, conversions of half types vectorise.
target_compile_options(cudacourse PRIVATE -Wall -Wextra -ffp-contract=off -fno-trapping-math
                       $<$<BOOL:${CUDACOURSE_WERROR}>:-Werror>)
# When g++ allocates registers across functions, it leaves out the vzeroupper before AVX2 code calls
# a function of its own file. On some processors, each such call then stalls for 100 ns.
target_compile_options(cudacourse PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-ipa-ra>)
# Without errno, sqrt vectorises.
set_source_files_properties(ops/evolve/cpu_rows.cpp PROPERTIES
  COMPILE_OPTIONS -fno-math-errno SKIP_PRECOMPILE_HEADERS ON)
target_precompile_headers(cudacourse PRIVATE
  <ATen/core/Tensor.h> <ATen/core/dispatch/Dispatcher.h> <torch/library.h>)
target_link_libraries(cudacourse PUBLIC cudacourse::torch)

# at::parallel_for is an OpenMP pragma in a header. The runtime is the one that torch has loaded.
target_compile_options(cudacourse PRIVATE -fopenmp)
target_link_options(cudacourse PRIVATE -fopenmp)

if(CUDACOURSE_WITH_CUDA)
  # A target of their own keeps torch's headers out of the kernels' reach.
  add_library(cudacourse_kernels OBJECT ${kernel_sources})
  set_target_properties(cudacourse_kernels PROPERTIES
    POSITION_INDEPENDENT_CODE ON CUDA_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden
    CXX_SCAN_FOR_MODULES OFF)
  target_compile_definitions(cudacourse_kernels PUBLIC CUDACOURSE_WITH_CUDA)
  target_include_directories(cudacourse_kernels PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(cudacourse_kernels PRIVATE CUDA::cudart)  # the planners need its headers
  # A flag, because CMake knows cuda_std_20 only from 3.25.2.
  target_compile_options(cudacourse_kernels PRIVATE -std=c++20
    $<IF:$<COMPILE_LANGUAGE:CUDA>,--expt-relaxed-constexpr,-Wall>
    $<$<BOOL:${CUDACOURSE_WERROR}>:$<IF:$<COMPILE_LANGUAGE:CUDA>,-Werror=all-warnings,-Werror>>)
  set_property(SOURCE ops/common/cuda.cpp
               PROPERTY COMPILE_DEFINITIONS CUDACOURSE_ARCH_LIST="${CUDACOURSE_ARCH_LIST}")
  # NVTX loads a profiler with dlopen.
  target_link_libraries(cudacourse PRIVATE cudacourse_kernels CUDA::cudart ${CMAKE_DL_LIBS})
  include(cmake/Nvrtc.cmake)
  cudacourse_use_nvrtc(cudacourse)
  add_subdirectory(benchmarks EXCLUDE_FROM_ALL)
  add_subdirectory(lessons EXCLUDE_FROM_ALL)
endif()

include(CMakePackageConfigHelpers)
configure_file(cmake/cudacourseConfig.cmake.in cudacourseConfig.cmake @ONLY)
write_basic_package_version_file(cudacourseConfigVersion.cmake COMPATIBILITY SameMajorVersion)
configure_file(cmake/build.json.in build.json @ONLY)

install(TARGETS cudacourse EXPORT cudacourseTargets LIBRARY DESTINATION lib)
install(DIRECTORY ops/include/ DESTINATION include)
install(EXPORT cudacourseTargets NAMESPACE cudacourse:: DESTINATION lib/cmake/cudacourse)
install(FILES cmake/LibTorch.cmake ${PROJECT_BINARY_DIR}/cudacourseConfig.cmake
              ${PROJECT_BINARY_DIR}/cudacourseConfigVersion.cmake
        DESTINATION lib/cmake/cudacourse)
install(FILES ${PROJECT_BINARY_DIR}/build.json DESTINATION lib/cudacourse)
