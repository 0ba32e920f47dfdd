find_package(Protobuf REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET GLOBAL grpc++)
# These run at build time, so a cross build takes the host's.
find_program(PROTOC protoc REQUIRED NO_CMAKE_FIND_ROOT_PATH)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED NO_CMAKE_FIND_ROOT_PATH)

# tensord_generate(NAME FOLDER VARIABLE MESSAGE_OPTIONS SERVICE_OPTIONS) generates the code of
# NAME.proto, and lists its sources. Options end with a colon.
function(tensord_generate name folder variable message_options service_options)
  set(stem ${folder}/${name})
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h
    COMMAND ${PROTOC} -I. --cpp_out=${message_options}${folder} --grpc_out=${service_options}${folder}
            --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${name}.proto
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/proto
    DEPENDS ${PROJECT_SOURCE_DIR}/proto/${name}.proto)
  set_property(SOURCE ${stem}.grpc.pb.cc APPEND PROPERTY COMPILE_OPTIONS -O1)
  set(${variable} ${stem}.pb.cc ${stem}.grpc.pb.cc PARENT_SCOPE)
endfunction()

set(limited additional_header_includes=proto/request_limits.h:)
tensord_generate(tensord/v1/tensord ${PROJECT_BINARY_DIR}/generated generated "" ${limited})
tensord_generate(kserve/kserve ${PROJECT_BINARY_DIR}/generated kserve "" ${limited})
add_custom_target(tensord_generated DEPENDS ${generated} ${kserve})
tensord_library(proto
  SOURCES call_socket.cc convert.cc host_port.cc request_limits.cc unix_socket.cc ${generated}
  USES tensord_core PkgConfig::GRPC protobuf::libprotobuf Threads::Threads)
add_dependencies(tensord_proto tensord_generated)
target_include_directories(tensord_proto SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
tensord_library(proto_kserve FOLDER kserve SOURCES ${kserve} USES tensord_proto)
if(CMAKE_BUILD_TYPE STREQUAL Release)  # Its time goes to copying tensors.
  set_source_files_properties(${kserve} PROPERTIES COMPILE_OPTIONS -O0)
endif()
