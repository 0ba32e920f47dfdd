pkg_check_modules(HIGHWAY REQUIRED IMPORTED_TARGET libhwy)

# tensord_kernel_library(FOLDER USES target...) defines tensord_kernels_FOLDER from all of its files.
function(tensord_kernel_library folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  file(GLOB opencl_sources CONFIGURE_DEPENDS ${folder}/*.cl)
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
    # GCC accepts a header that was precompiled at -O2, and then makes loops 1.5 times as slow.
    if(flags)
      set_property(SOURCE ${source} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
    endif()
  endforeach()

  set(target tensord_kernels_${folder})
  tensord_library(kernels_${folder} FOLDER ${folder} SOURCES ${sources} ${ARGN})
  target_include_directories(${target} SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIRS})
  tensord_embed(${target} ${opencl_sources})
  if(folder STREQUAL base)
    tensord_precompile(${target} kernels/base/validation.h)
  else()
    tensord_precompile_as(${target} tensord_kernels_base)
  endif()
endfunction()

tensord_kernel_library(base USES tensord_core absl::inlined_vector PkgConfig::CRYPTO Threads::Threads)
foreach(family conv elementwise norm reduce shape topk)
  tensord_kernel_library(${family} USES tensord_kernels_base)
endforeach()
tensord_kernel_library(image USES tensord_kernels_shape)  # A crop is a copy.
tensord_kernel_library(pool USES tensord_kernels_reduce)  # A global pool is a reduction.
set(families conv elementwise image norm pool reduce shape topk)
list(TRANSFORM families PREPEND tensord_kernels_)
tensord_kernel_library(registry USES ${families})

include(${PROJECT_SOURCE_DIR}/cmake/xnnpack.cmake)
tensord_use_xnnpack(tensord_kernels_conv conv/xnnpack.cc conv/recorded_job.cc)
