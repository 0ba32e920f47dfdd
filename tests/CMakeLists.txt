find_package(GTest REQUIRED)

# Tests spend their time in the product, so their own code is built for a quick compile.
if(CMAKE_BUILD_TYPE STREQUAL Release)
  add_compile_options(-O0)
endif()

# tensord_test(NAME SOURCES file... USES target...) builds NAME_test.
function(tensord_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE tensord_test_support ${arg_USES} GTest::gtest_main)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

# tensord_suite(LABEL NAME FILTER) runs the tests of NAME_test that FILTER matches.
function(tensord_suite label name filter)
  add_test(NAME ${name}.${label} COMMAND ${name}_test --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(${name}.${label} PROPERTIES LABELS ${label} TIMEOUT 1500)
endfunction()

add_subdirectory(support)

file(GLOB sources CONFIGURE_DEPENDS core/*.cc)
tensord_test(core SOURCES ${sources})
tensord_suite(cpu core *)

file(GLOB sources CONFIGURE_DEPENDS kernels/*.cc)
tensord_test(kernels SOURCES ${sources} USES tensord_kernels)
target_include_directories(kernels_test PRIVATE kernels)
tensord_suite(cpu kernels -*opencl*:*OpenCl*)
tensord_suite(opencl kernels *opencl*:*OpenCl*)
