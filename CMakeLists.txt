cmake_minimum_required(VERSION 3.22)
project(tensord VERSION 0.1.0 LANGUAGES C CXX)

option(TENSORD_BUILD_SERVER "Build tensord and tensorctl, not only the library" ${PROJECT_IS_TOP_LEVEL})
option(TENSORD_BUILD_PYTHON "Build the Python package" OFF)
option(TENSORD_BUILD_TESTS "Build the tests and benchmarks" OFF)
option(TENSORD_PRECOMPILE "Precompile headers. Off uses ccache, which suits many checkouts" ON)
option(TENSORD_WERROR "Treat warnings as errors" OFF)
set(TENSORD_PIC_LIBRARIES "" CACHE FILEPATH
    "From deploy/pic-libraries.sh. With it, libtensord.so holds its own gRPC, protobuf and abseil")
set(TENSORD_SANITIZE "" CACHE STRING "A list for -fsanitize, such as address,undefined")
set(TENSORD_REUSE "" CACHE STRING "A regular expression for the static libraries that are not compiled")
set(TENSORD_REUSE_FROM "" CACHE PATH "The build folder that already has those")

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$" OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "tensord needs a 64-bit arm64 or x86-64 system, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()
if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_PCH_WARN_INVALID OFF)  # A file with flags of its own reads the headers instead.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# The kernels ask for -O3 themselves; the rest gains nothing from it and builds slower.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

find_program(CCACHE ccache)
if(CCACHE AND NOT TENSORD_PRECOMPILE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
  $<$<CXX_COMPILER_ID:Clang>:-Wthread-safety>
  $<$<CXX_COMPILER_ID:GNU>:-Wno-psabi>
  $<$<BOOL:${TENSORD_WERROR}>:-Werror>)
add_link_options(LINKER:--as-needed)
if(TENSORD_SANITIZE OR CMAKE_BUILD_TYPE STREQUAL Debug)
  add_compile_definitions(TENSORD_DCHECKS)
endif()
if(TENSORD_SANITIZE)
  add_compile_options(-fsanitize=${TENSORD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TENSORD_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(absl REQUIRED)

include(cmake/library.cmake)
# Of the static libraries, only those that something links are built.
add_subdirectory(core EXCLUDE_FROM_ALL)
add_subdirectory(proto EXCLUDE_FROM_ALL)
add_subdirectory(client EXCLUDE_FROM_ALL)
add_subdirectory(importers EXCLUDE_FROM_ALL)
add_subdirectory(libtensord)
if(TENSORD_BUILD_SERVER)
  pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto)
  add_subdirectory(kernels)
  add_subdirectory(compiler)
  add_subdirectory(backends)
  add_subdirectory(server)
  add_subdirectory(tools/tensorctl)
  add_subdirectory(tools/frigate)
endif()
if(TENSORD_BUILD_PYTHON)
  add_subdirectory(client/python)
endif()
include(cmake/install.cmake)

if(TENSORD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
