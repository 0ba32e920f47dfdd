find_package(Protobuf REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET GLOBAL grpc++)
# These run at build time, so a cross build takes the host's.
find_program(PROTOC protoc REQUIRED NO_CMAKE_FIND_ROOT_PATH)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED NO_CMAKE_FIND_ROOT_PATH)

# tensord_generate(FOLDER VARIABLE [lite:]) generates the service's code, and lists its sources.
function(tensord_generate folder variable)
  set(v1 ${folder}/tensord/v1/tensord)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${v1}.pb.cc ${v1}.pb.h ${v1}.grpc.pb.cc ${v1}.grpc.pb.h
    COMMAND ${PROTOC} -I. --cpp_out=${ARGN}${folder} --grpc_out=${folder}
            --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} tensord/v1/tensord.proto
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/proto
    DEPENDS ${PROJECT_SOURCE_DIR}/proto/tensord/v1/tensord.proto)
  set_property(SOURCE ${v1}.grpc.pb.cc APPEND PROPERTY COMPILE_OPTIONS -O1)
  set(${variable} ${v1}.pb.cc ${v1}.grpc.pb.cc PARENT_SCOPE)
endfunction()

tensord_generate(${PROJECT_BINARY_DIR}/generated generated)
add_custom_target(tensord_generated DEPENDS ${generated})
tensord_library(proto
  SOURCES convert.cc host_port.cc unix_socket.cc ${generated}
  USES tensord_core PkgConfig::GRPC protobuf::libprotobuf Threads::Threads)
add_dependencies(tensord_proto tensord_generated)
target_include_directories(tensord_proto SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
