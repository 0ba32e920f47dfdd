set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# ONNX's classes need only protobuf's lite runtime. They are hidden, so that they cannot meet those of
# an ONNX or an ONNX Runtime in the same process.
find_package(Protobuf REQUIRED)
find_file(ONNX_PROTO onnx/onnx.proto PATHS /usr/include REQUIRED NO_CMAKE_FIND_ROOT_PATH)
cmake_path(GET ONNX_PROTO PARENT_PATH folder)
add_custom_command(
  OUTPUT ${generated}/onnx.pb.cc ${generated}/onnx.pb.h
  COMMAND ${PROTOC} -I${folder} --cpp_out=lite:${generated} ${ONNX_PROTO}
  DEPENDS ${ONNX_PROTO})

# Of FlatBuffers only the headers are used, and they must match flatc, so a cross build takes the host's.
find_program(FLATC flatc REQUIRED NO_CMAKE_FIND_ROOT_PATH)
find_path(FLATBUFFERS flatbuffers/flatbuffers.h PATHS /usr/include REQUIRED NO_CMAKE_FIND_ROOT_PATH)
file(CREATE_LINK ${FLATBUFFERS}/flatbuffers ${generated}/flatbuffers SYMBOLIC)
add_custom_command(
  OUTPUT ${generated}/schema_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums --no-warnings -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/tflite/schema.fbs
  DEPENDS tflite/schema.fbs)

add_custom_target(tensord_translators_generated DEPENDS ${generated}/onnx.pb.h ${generated}/schema_generated.h)
add_dependencies(tensord_generated tensord_translators_generated)

# The static and the shared library take the same objects.
file(GLOB sources CONFIGURE_DEPENDS common/*.cc onnx/*.cc tflite/*.cc)
add_library(tensord_translators OBJECT import.cc ${sources} ${generated}/onnx.pb.cc)
add_dependencies(tensord_translators tensord_translators_generated)
set_target_properties(tensord_translators PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
tensord_precompile(tensord_translators core/graph.h)
target_compile_definitions(tensord_translators PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)
# Its code runs once for a model, so a small and quick build matters more than its speed.
target_compile_options(tensord_translators PRIVATE -Og -ffunction-sections)
target_include_directories(tensord_translators PRIVATE
  ${PROJECT_BINARY_DIR}/views/core ${PROJECT_BINARY_DIR}/views/importers)
target_include_directories(tensord_translators SYSTEM PRIVATE ${generated} ${Protobuf_INCLUDE_DIRS})

# The part of the client's Model that reads files.
tensord_library(importers SOURCES load.cc USES tensord_client)
target_link_libraries(tensord_importers PRIVATE tensord_translators)
