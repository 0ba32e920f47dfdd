pkg_check_modules(HIGHWAY REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(OPENCL REQUIRED IMPORTED_TARGET OpenCL)

file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(FILTER folders EXCLUDE REGEX "\\.|^ops$")
file(STRINGS ops/list.inc lines REGEX "^TENSORD_OPERATORS")
list(TRANSFORM lines REPLACE "^TENSORD_OPERATORS\\((.*)\\)$" "ops/\\1")
list(APPEND folders ${lines})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ops/list.inc)

set(sources arena.cc call.cc digest.cc geometry.cc preemption.cc registry.cc sequence.cc weights.cc)
set(opencl_sources)
foreach(folder IN LISTS folders)
  file(GLOB found CONFIGURE_DEPENDS ${folder}/*.cc)
  list(APPEND sources ${found})
  file(GLOB found CONFIGURE_DEPENDS ${folder}/*.cl)
  list(APPEND opencl_sources ${found})
endforeach()

# A file's ending gives its instruction set. Every other file is built for the baseline CPU.
foreach(source IN LISTS sources)
  set(flags)
  if(source MATCHES "_(simd|fp16|dotprod)\\.cc$" AND CMAKE_BUILD_TYPE STREQUAL Release)
    list(APPEND flags -O3)
  endif()
  # Cores that run in order need the loads scheduled early, and the others do not mind.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64 AND source MATCHES "_(simd|fp16|dotprod)\\.cc$")
    list(APPEND flags -mtune=cortex-a55)
  endif()
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64 AND source MATCHES "_(fp16|dotprod)\\.cc$")
    list(APPEND flags -march=armv8.2-a+${CMAKE_MATCH_1})
  endif()
  set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS ${flags})
endforeach()

tensord_library(kernels
  SOURCES ${sources}
  USES tensord_core absl::inlined_vector PkgConfig::OPENCL PkgConfig::CRYPTO Threads::Threads)
tensord_precompile(tensord_kernels kernels/call.h)
target_include_directories(tensord_kernels SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIRS})
target_compile_definitions(tensord_kernels PUBLIC CL_TARGET_OPENCL_VERSION=120)
tensord_embed(tensord_kernels ${opencl_sources})
include(${PROJECT_SOURCE_DIR}/cmake/xnnpack.cmake)
tensord_use_xnnpack(tensord_kernels gemm/xnnpack.cc gemm/recorded_job.cc)
