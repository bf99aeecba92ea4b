add_library(cub_peers MODULE harness/cub_peers.cu)
set_target_properties(cub_peers PROPERTIES PREFIX "")
target_compile_options(cub_peers PRIVATE $<TARGET_PROPERTY:cudacourse_kernels,COMPILE_OPTIONS>)
