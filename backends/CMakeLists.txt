pkg_check_modules(OPENCL REQUIRED IMPORTED_TARGET OpenCL)

tensord_library(backend_cpu FOLDER cpu SOURCES cpu/batch.cc cpu/executable.cc USES tensord_compiler)
tensord_precompile_as(tensord_backend_cpu tensord_kernels_base)

file(GLOB sources CONFIGURE_DEPENDS opencl/*.cc)
tensord_library(backend_opencl FOLDER opencl SOURCES ${sources} USES tensord_compiler PkgConfig::OPENCL)
target_compile_definitions(tensord_backend_opencl PUBLIC CL_TARGET_OPENCL_VERSION=120)
tensord_embed(tensord_backend_opencl ${PROJECT_SOURCE_DIR}/kernels/base/prelude.cl)
tensord_precompile(tensord_backend_opencl compiler/lowered_graph.h)

add_library(tensord_backends INTERFACE)
target_link_libraries(tensord_backends INTERFACE tensord_backend_cpu tensord_backend_opencl)
