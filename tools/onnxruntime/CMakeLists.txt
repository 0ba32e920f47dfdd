# The plug-in execution provider for ONNX Runtime. It uses libtensord.so through c.h, and of ONNX Runtime
# only the C headers, of 1.24 or later. No supported system has those, so they come from conda-forge.
set(TENSORD_ONNXRUNTIME_HEADERS "" CACHE PATH "The folder of onnxruntime_c_api.h. Empty downloads it")
set(headers ${TENSORD_ONNXRUNTIME_HEADERS})
if(NOT headers)
  set(package onnxruntime-cpp-1.24.2-hc421db2_0_cpu)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${package})
  set(headers ${folder}/include/onnxruntime/core/session)
  if(NOT EXISTS ${folder}/unpacked)
    file(DOWNLOAD https://conda.anaconda.org/conda-forge/linux-64/${package}.conda ${folder}/package.zip
      EXPECTED_HASH SHA256=b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c)
    file(ARCHIVE_EXTRACT INPUT ${folder}/package.zip DESTINATION ${folder} PATTERNS "pkg-*")
    file(ARCHIVE_EXTRACT INPUT ${folder}/pkg-${package}.tar.zst DESTINATION ${folder}
      PATTERNS "include/onnxruntime/core/session/*")
    file(REMOVE ${folder}/package.zip ${folder}/pkg-${package}.tar.zst)
    file(TOUCH ${folder}/unpacked)
  endif()
endif()

find_package(Protobuf REQUIRED)
set(onnx_pb ${PROJECT_BINARY_DIR}/importers/generated/onnx.pb.cc)
set_source_files_properties(${onnx_pb} PROPERTIES GENERATED ON)
add_library(tensord_onnxruntime MODULE fused_node.cc model_writer.cc partitions.cc provider.cc ${onnx_pb})
add_dependencies(tensord_onnxruntime tensord_translators_generated)
set_target_properties(tensord_onnxruntime PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib INSTALL_RPATH $ORIGIN
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_compile_definitions(tensord_onnxruntime PRIVATE TENSORD_VERSION="${PROJECT_VERSION}")
target_compile_options(tensord_onnxruntime PRIVATE -Og)  # Its time goes to copying tensors.
target_include_directories(tensord_onnxruntime PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(tensord_onnxruntime SYSTEM PRIVATE ${headers} ${PROJECT_BINARY_DIR}/importers/generated)
target_link_libraries(tensord_onnxruntime PRIVATE tensord::client protobuf::libprotobuf-lite)
