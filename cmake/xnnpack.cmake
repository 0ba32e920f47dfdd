# tensord_use_xnnpack(TARGET SOURCE...) links XNNPACK, and defines TENSORD_XNNPACK for the sources.
# It is 1 only for the API of Debian 12; later ones split setup from reshaping. With 0, the project's
# own kernels do all the work.
include(CheckCXXSourceCompiles)

function(tensord_use_xnnpack target)
  set(CMAKE_REQUIRED_LIBRARIES XNNPACK cpuinfo)
  check_cxx_source_compiles("
    #include <cpuinfo.h>
    #include <xnnpack.h>
    int main() {
      xnn_operator_t op = nullptr;
      xnn_create_convolution2d_nhwc_f32(0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, nullptr, nullptr,
                                        0, 1, 0, &op);
      xnn_setup_convolution2d_nhwc_f32(op, 1, 1, 1, nullptr, nullptr, nullptr);
      return cpuinfo_get_current_uarch_index_with_default(0);
    }" TENSORD_HAS_XNNPACK)
  if(TENSORD_HAS_XNNPACK)
    target_link_libraries(${target} PUBLIC ${CMAKE_REQUIRED_LIBRARIES})
  else()
    unset(TENSORD_HAS_XNNPACK CACHE)  # Look again next time, in case it has been installed.
  endif()
  set_property(SOURCE ${ARGN} APPEND PROPERTY
    COMPILE_DEFINITIONS TENSORD_XNNPACK=$<BOOL:${TENSORD_HAS_XNNPACK}>)
endfunction()
