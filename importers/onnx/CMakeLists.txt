# The ONNX importer. It needs only protobuf's lite runtime, so the static and the shared library take
# the same objects. The classes are generated here, and hidden, so that they cannot meet those of an
# ONNX or an ONNX Runtime in the same process.
find_package(Protobuf REQUIRED)
find_file(ONNX_PROTO onnx/onnx.proto PATHS /usr/include REQUIRED NO_CMAKE_FIND_ROOT_PATH)
cmake_path(GET ONNX_PROTO PARENT_PATH folder)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/onnx.pb.cc ${generated}/onnx.pb.h
  COMMAND ${PROTOC} -I${folder} --cpp_out=lite:${generated} ${ONNX_PROTO}
  DEPENDS ${ONNX_PROTO})
add_custom_target(tensord_onnx_generated DEPENDS ${generated}/onnx.pb.h)
add_dependencies(tensord_generated tensord_onnx_generated)

file(GLOB sources CONFIGURE_DEPENDS *.cc ../common/*.cc)
add_library(tensord_onnx OBJECT ${sources} ${generated}/onnx.pb.cc)
set_target_properties(tensord_onnx PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
tensord_precompile(tensord_onnx core/graph.h)
# Its code runs once for a model, so a small and quick build matters more than its speed.
target_compile_options(tensord_onnx PRIVATE -Og -ffunction-sections)
target_include_directories(tensord_onnx PRIVATE
  ${PROJECT_BINARY_DIR}/views/core ${PROJECT_BINARY_DIR}/views/importers)
target_include_directories(tensord_onnx SYSTEM PRIVATE ${generated} ${Protobuf_INCLUDE_DIRS})
