# Decides whether to build the CUDA kernels, and for which GPUs. Whether a GPU is present plays no
# part in the first question. It sets CUDACOURSE_WITH_CUDA, CUDACOURSE_CUDA_VERSION, and
# CUDACOURSE_ARCH_LIST in the notation of TORCH_CUDA_ARCH_LIST.

# TORCH_CUDA_ARCH_LIST, else the visible GPUs, else 7.5, 8.0 and 9.0. PTX is always among them.
function(cudacourse_choose_architectures)
  set(wanted "${TORCH_CUDA_ARCH_LIST}")
  if(NOT wanted)
    set(wanted "$ENV{TORCH_CUDA_ARCH_LIST}")
  endif()
  if(NOT wanted)
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                    OUTPUT_VARIABLE wanted RESULT_VARIABLE failed ERROR_QUIET)
    if(failed OR NOT wanted MATCHES "^[0-9]")
      set(wanted "7.5 8.0 9.0")
    endif()
  endif()
  foreach(alias Turing=7.5+PTX "Ampere=8.0 8.6+PTX" Ada=8.9+PTX Hopper=9.0+PTX
                "Blackwell=10.0 12.0+PTX")
    string(REPLACE "=" ";" alias "${alias}")
    string(REPLACE ${alias} wanted "${wanted}")
  endforeach()
  string(REGEX MATCHALL "[^ ;,\n]+" wanted "${wanted}")
  list(REMOVE_DUPLICATES wanted)
  list(SORT wanted COMPARE NATURAL)

  foreach(entry IN LISTS wanted)
    if(NOT entry MATCHES "^([0-9]+)\\.([0-9])([af]?)(\\+PTX)?$")
      message(FATAL_ERROR "cudacourse: TORCH_CUDA_ARCH_LIST takes entries such as 8.0 or 9.0+PTX, "
                          "but has '${entry}'")
    elseif("${CMAKE_MATCH_1}${CMAKE_MATCH_2}" LESS 75)
      message(STATUS "cudacourse: leaving out architecture ${entry}; the kernels need 7.5 or newer")
      continue()
    endif()
    list(APPEND kept ${entry})
    list(APPEND architectures ${CMAKE_MATCH_1}${CMAKE_MATCH_2}${CMAKE_MATCH_3}-real)
    if(CMAKE_MATCH_4)
      list(APPEND architectures ${CMAKE_MATCH_1}${CMAKE_MATCH_2}${CMAKE_MATCH_3}-virtual)
    endif()
  endforeach()
  # The driver compiles PTX for any newer card, unless it is for one with a suffix, such as 9.0a.
  if(kept AND NOT kept MATCHES "[0-9]\\+PTX")
    list(GET kept -1 newest)
    string(REGEX MATCH "([0-9]+)\\.([0-9])" newest ${newest})
    list(APPEND architectures ${CMAKE_MATCH_1}${CMAKE_MATCH_2}-virtual)
    list(REMOVE_ITEM kept ${newest})
    list(APPEND kept ${newest}+PTX)
  endif()
  list(JOIN kept " " kept)
  set(CUDACOURSE_ARCH_LIST "${kept}" PARENT_SCOPE)
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" PARENT_SCOPE)
endfunction()

# Sets CMAKE_CUDA_COMPILER, or stops and says what to install.
function(cudacourse_require_nvcc)
  set(major ${CUDACOURSE_TORCH_CUDA})
  find_program(nvcc NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc NO_CACHE
               HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
  set(found "there is no nvcc on PATH or in CUDA_HOME")
  if(nvcc)
    execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE banner)
    string(REGEX MATCH "release ([0-9]+)" banner "${banner}")
    set(found "${nvcc} is CUDA ${CMAKE_MATCH_1}")
  endif()
  if(NOT nvcc OR NOT CMAKE_MATCH_1 EQUAL major)
    message(FATAL_ERROR
      "cudacourse: torch uses CUDA ${major}, but ${found}.\n"
      "Install the CUDA ${major} toolkit (https://developer.nvidia.com/cuda-toolkit-archive), and "
      "set CUDA_HOME to its folder. With a torch for CUDA 13 or newer, pip and make fetch the "
      "compiler themselves, unless pip has --no-build-isolation.\n"
      "To build only the CPU kernels, set CUDACOURSE_CUDA=OFF.")
  endif()
  set(CMAKE_CUDA_COMPILER ${nvcc} PARENT_SCOPE)
endfunction()

# NVIDIA's wheels keep their libraries in lib, where nvcc does not look, and have the runtime only
# as libcudart.so.13, where the linker does not.
function(cudacourse_link_to_wheels)
  get_filename_component(lib "${CMAKE_CUDA_COMPILER}/../../lib" ABSOLUTE)
  set(runtime "${lib}/libcudart.so.${CUDACOURSE_TORCH_CUDA}")
  if(EXISTS "${runtime}" AND NOT EXISTS "${lib}/libcudart.so")
    set(links "${PROJECT_BINARY_DIR}/cudart")
    file(MAKE_DIRECTORY "${links}")
    file(CREATE_LINK "${runtime}" "${links}/libcudart.so" SYMBOLIC)
    set(CUDA_CUDART "${runtime}" CACHE FILEPATH "" FORCE)
    set(CUDA_cudart_LIBRARY "${runtime}" CACHE FILEPATH "" FORCE)
    add_link_options("-L${lib}" "-L${links}")
    # For CMake's own trials of the compiler, where a flag cannot have a space in it.
    string(JOIN ":" folders "${lib}" "${links}" $ENV{LIBRARY_PATH})
    set(ENV{LIBRARY_PATH} "${folders}")
  endif()
endfunction()

set(CUDACOURSE_WITH_CUDA OFF)
if(NOT CUDACOURSE_CUDA)
  message(NOTICE "cudacourse: building only the CPU kernels")
elseif(NOT CUDACOURSE_TORCH_CUDA AND CUDACOURSE_CUDA MATCHES "^(AUTO|auto)$")
  message(NOTICE "cudacourse: building only the CPU kernels, since this torch is a CPU build")
elseif(NOT CUDACOURSE_TORCH_CUDA)
  message(FATAL_ERROR "cudacourse: cannot build the CUDA kernels, since this torch is a CPU build")
else()
  cudacourse_choose_architectures()
  if(NOT CUDACOURSE_ARCH_LIST)
    message(FATAL_ERROR "cudacourse: the kernels need compute capability 7.5 or newer. Name such a "
                        "card in TORCH_CUDA_ARCH_LIST, or set CUDACOURSE_CUDA=OFF for only the CPU.")
  endif()
  cudacourse_require_nvcc()
  cudacourse_link_to_wheels()
  set(CUDACOURSE_WITH_CUDA ON)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  set(CUDACOURSE_CUDA_VERSION ${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR})
  message(STATUS "cudacourse: building for torch ${CUDACOURSE_TORCH_VERSION} with CUDA "
                 "${CUDACOURSE_CUDA_VERSION}, architectures ${CUDACOURSE_ARCH_LIST}")
endif()
