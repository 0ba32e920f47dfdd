find_package(GTest REQUIRED)

# Tests spend their time in the product, so their own code is built for a quick compile.
if(CMAKE_BUILD_TYPE STREQUAL Release)
  add_compile_options(-O0)
endif()

# tensord_test(NAME [USES target...]) builds NAME_test from the folder NAME.
function(tensord_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES")
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cc)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE tensord_test_support ${arg_USES} GTest::gtest_main)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

# tensord_suite(LABEL NAME FILTER) runs the tests of NAME_test that FILTER matches.
function(tensord_suite label name filter)
  add_test(NAME ${name}.${label} COMMAND ${name}_test --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(${name}.${label} PROPERTIES LABELS ${label} TIMEOUT 1500)
endfunction()

add_subdirectory(support)

tensord_test(core)
tensord_test(kernels USES tensord_backends)
tensord_test(server USES tensord_transport tensord_client)
tensord_test(client USES tensord_formats)
tensord_test(e2e USES tensord_client)
tensord_precompile(core_test tests/support/support.h)
tensord_precompile(kernels_test tests/kernels/harness.h)
tensord_precompile(server_test tests/support/support.h server/scheduler/scheduler.h)
tensord_precompile(e2e_test tests/e2e/daemon.h client/rpc.h)
add_dependencies(e2e_test tensord)
if(NOT CMAKE_CROSSCOMPILING)
  add_dependencies(e2e_test tensorctl)  # No emulated test runs it.
endif()
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
target_compile_definitions(e2e_test PRIVATE
  TENSORD_EMULATOR="${emulator}" TENSORD_PATH="../bin/tensord")

# A driver that tests put between tensord and the real one.
add_library(opencl_layer MODULE opencl_layer/layer.cc)
target_compile_definitions(opencl_layer PRIVATE CL_TARGET_OPENCL_VERSION=300)
set_target_properties(opencl_layer PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(argmax_example ../examples/argmax.cc)
target_link_libraries(argmax_example PRIVATE tensord::client)
set_target_properties(argmax_example PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_executable(v4l2_example ../examples/v4l2.c)
target_link_libraries(v4l2_example PRIVATE tensord::client)
set_target_properties(v4l2_example PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_executable(c_client e2e/c_client.c)
target_link_libraries(c_client PRIVATE tensord::client)
set_target_properties(c_client PROPERTIES
  C_STANDARD 99 C_EXTENSIONS OFF RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_library(package_plugin OBJECT package/plugin.cc)
target_link_libraries(package_plugin PRIVATE tensord::client)

add_executable(soak_client soak/soak_client.cc)
target_link_libraries(soak_client PRIVATE tensord_client)
set_target_properties(soak_client PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_subdirectory(bench EXCLUDE_FROM_ALL)

if(CMAKE_CROSSCOMPILING)
  tensord_suite(emulated kernels -*opencl*:*OpenCl*:LargeTest*)
  tensord_suite(emulated e2e EveryWay/*:-*OpenCl*)
  return()
endif()

tensord_suite(opencl kernels *opencl*:*OpenCl*)
# tensord_layered_suite(MODE FILTER) runs kernel tests again, on a device that the layer changes.
function(tensord_layered_suite mode filter)
  tensord_suite(${mode} kernels ${filter})
  set_tests_properties(kernels.${mode} PROPERTIES LABELS opencl
    ENVIRONMENT "OPENCL_LAYERS=$<TARGET_FILE:opencl_layer>;TENSORD_TEST_LAYER=${mode}")
endfunction()
tensord_layered_suite(fp16 *InHalf*)
tensord_layered_suite(no_int64 *WithoutLong*:*QuantizedTest*/opencl:*PoolTest*/opencl:*AttentionTest*/opencl)
tensord_suite(cpu kernels -*opencl*:*OpenCl*)
tensord_suite(opencl e2e *OpenCl*)
tensord_suite(cpu e2e -*OpenCl*)
foreach(name core server client)
  tensord_suite(cpu ${name} *)
endforeach()
add_subdirectory(fuzz)

if(TENSORD_BUILD_PYTHON)
  add_test(NAME python.cpu
    COMMAND /usr/bin/python3 -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/python)
  set_tests_properties(python.cpu PROPERTIES
    LABELS cpu ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;PYTHONDONTWRITEBYTECODE=1")
endif()

# Debian's Python, which has Debian's NumPy.
add_test(NAME commands.cpu
  COMMAND /usr/bin/python3 -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/e2e)
add_test(NAME soak.cpu
  COMMAND /usr/bin/python3 ${CMAKE_CURRENT_SOURCE_DIR}/soak/soak.py --short --build ${PROJECT_BINARY_DIR})
set_tests_properties(commands.cpu soak.cpu PROPERTIES
  LABELS cpu ENVIRONMENT "TENSORD_BUILD=${PROJECT_BINARY_DIR};PYTHONDONTWRITEBYTECODE=1")
