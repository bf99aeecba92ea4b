# Gives a target what evolve needs to compile kernels at run time: NVRTC, and the text of the headers
# that those kernels include.
function(cudacourse_use_nvrtc target)
  # NVIDIA's wheels have only the name with a version.
  find_library(CUDACOURSE_NVRTC NAMES nvrtc libnvrtc.so.${CUDACOURSE_TORCH_CUDA} REQUIRED
               HINTS ${CUDAToolkit_LIBRARY_DIR} ${CUDAToolkit_BIN_DIR}/../lib)
  target_link_libraries(${target} PRIVATE ${CUDACOURSE_NVRTC})

  get_filename_component(root ${CMAKE_CURRENT_FUNCTION_LIST_DIR} DIRECTORY)
  file(GLOB headers CONFIGURE_DEPENDS ${root}/kernels/evolve/functions.h ${root}/kernels/evolve/device/*)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
  foreach(header IN LISTS headers)
    file(RELATIVE_PATH name ${root} ${header})
    file(READ ${header} text)
    string(APPEND names "\"${name}\",\n")
    string(APPEND texts "R\"header(${text})header\",\n")
  endforeach()
  file(CONFIGURE OUTPUT generated/evolve_headers.h @ONLY CONTENT [[
#include <array>
constexpr std::array kHeaderNames = {@names@};
constexpr std::array kHeaderTexts = {@texts@};
]])
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
endfunction()
