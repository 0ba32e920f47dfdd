pkg_check_modules(HIGHWAY REQUIRED IMPORTED_TARGET libhwy)

# A file's ending gives its instruction set. Every other file is built for the baseline CPU.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  enable_language(ASM)
  set(endings *.cc *.S)
  # Cores that run in order need the loads scheduled early, and the others do not mind.
  set(vector_flags -mtune=cortex-a55)
  set(fp16_flags -march=armv8.2-a+fp16)
  set(dotprod_flags -march=armv8.2-a+dotprod)
else()
  set(endings *.cc)
  set(avx2_flags -mavx2 -mfma)
  set(avxvnni_flags -mavx2 -mavxvnni)
  set(avx512_flags -mavx512f)
  set(avx512vnni_flags -mavx512f -mavx512vnni)
endif()
if(CMAKE_BUILD_TYPE STREQUAL Release)
  list(APPEND vector_flags -O3)
endif()

# tensord_kernel_library(FOLDER USES target...) defines tensord_kernels_FOLDER from all of its files.
function(tensord_kernel_library folder)
  list(TRANSFORM endings PREPEND ${folder}/)
  file(GLOB sources CONFIGURE_DEPENDS ${endings})
  file(GLOB opencl_sources CONFIGURE_DEPENDS ${folder}/*.cl)
  foreach(source IN LISTS sources)
    if(source MATCHES "_(simd|fp16|dotprod|avx[a-z0-9]+)\\.cc$")
      set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS ${vector_flags} ${${CMAKE_MATCH_1}_flags})
      # These fill the registers, and GCC spills them if it moves their loads any earlier.
      if(source MATCHES "/conv/f(16|32)_")
        set_property(SOURCE ${source} APPEND PROPERTY
          COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns$<SEMICOLON>-frename-registers>)
      endif()
      # GCC accepts a header that was precompiled at -O2, and then makes loops 1.5 times as slow.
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
foreach(family conv norm reduce shape signal topk)
  tensord_kernel_library(${family} USES tensord_kernels_base)
endforeach()
tensord_kernel_library(image USES tensord_kernels_shape)  # A crop is a copy.
tensord_kernel_library(pool USES tensord_kernels_reduce)  # A global pool is a reduction.
foreach(family attention quantized recurrent)  # They share its GEMM.
  tensord_kernel_library(${family} USES tensord_kernels_conv)
endforeach()
tensord_kernel_library(elementwise USES tensord_kernels_quantized)  # For quantize and dequantize.
set(families attention conv elementwise image norm pool quantized recurrent reduce shape signal topk)
list(TRANSFORM families PREPEND tensord_kernels_)
tensord_kernel_library(registry USES ${families})
