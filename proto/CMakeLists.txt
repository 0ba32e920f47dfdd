find_package(Protobuf REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET GLOBAL grpc++)
# These run at build time, so a cross build takes the host's.
find_program(PROTOC protoc REQUIRED NO_CMAKE_FIND_ROOT_PATH)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED NO_CMAKE_FIND_ROOT_PATH)

set(out ${PROJECT_BINARY_DIR}/generated)
set(v1 ${out}/tensord/v1)
file(MAKE_DIRECTORY ${out})
add_custom_command(
  OUTPUT ${v1}/tensord.pb.cc ${v1}/tensord.pb.h ${v1}/tensord.grpc.pb.cc ${v1}/tensord.grpc.pb.h
  COMMAND ${PROTOC} -I. --cpp_out=${out} --grpc_out=${out}
          --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} tensord/v1/tensord.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS tensord/v1/tensord.proto)

tensord_library(proto
  SOURCES convert.cc unix_socket.cc ${v1}/tensord.pb.cc ${v1}/tensord.grpc.pb.cc
  USES tensord_core PkgConfig::GRPC protobuf::libprotobuf Threads::Threads)
target_include_directories(tensord_proto SYSTEM PUBLIC ${out})
set_source_files_properties(${v1}/tensord.grpc.pb.cc PROPERTIES COMPILE_OPTIONS -O1)
