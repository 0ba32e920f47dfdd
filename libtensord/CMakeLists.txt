# libtensord.so, which other projects link as tensord::client. It compiles the sources of core, proto,
# client and importers again, for protobuf's lite runtime: that registers no names, so it cannot
# collide with another protobuf in the process.
find_package(Protobuf REQUIRED)
tensord_generate(tensord/v1/tensord ${CMAKE_CURRENT_BINARY_DIR}/generated sources lite: "")
set(hidden ${sources})
foreach(target tensord_core tensord_proto tensord_client tensord_importers)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(files ${target} TENSORD_SOURCES)
  list(FILTER files EXCLUDE REGEX "(\\.pb|request_limits)\\.cc$")
  list(TRANSFORM files PREPEND ${folder}/)
  list(APPEND sources ${files})
  if(target STREQUAL tensord_proto)
    list(APPEND hidden ${files})
  endif()
endforeach()
set_property(SOURCE ${hidden} APPEND PROPERTY COMPILE_OPTIONS -fvisibility=hidden)

# Never built: it gives clang-tidy a command for the one file that no other library has.
tensord_library(c SOURCES c.cc USES tensord_client)
set_target_properties(tensord_c PROPERTIES EXCLUDE_FROM_ALL ON)

add_library(tensord_shared SHARED c.cc ${sources} $<TARGET_OBJECTS:tensord_translators>)
add_library(tensord::client ALIAS tensord_shared)
set_target_properties(tensord_shared PROPERTIES
  OUTPUT_NAME tensord EXPORT_NAME client VERSION ${PROJECT_VERSION} SOVERSION 0
  EXPORT_COMPILE_COMMANDS OFF  # Or clang-tidy would check each file twice.
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
tensord_precompile(tensord_shared client/connection.h)
target_compile_features(tensord_shared PUBLIC cxx_std_20)
target_compile_definitions(tensord_shared PRIVATE GRPC_USE_PROTO_LITE)
target_compile_options(tensord_shared PRIVATE -fno-semantic-interposition -ffunction-sections)
target_include_directories(tensord_shared PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(tensord_shared SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_options(tensord_shared PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--gc-sections
  LINKER:-z,nodelete)  # gRPC's threads outlive a dlclose.
if(NOT TENSORD_SANITIZE)
  target_link_options(tensord_shared PRIVATE LINKER:-z,defs)
endif()
if(TENSORD_PIC_LIBRARIES)
  target_link_options(tensord_shared PRIVATE LINKER:-u,tensord_pic_libraries)
  # The rest are C libraries with stable interfaces, which a process can share.
  target_link_libraries(tensord_shared PRIVATE
    -l:libgrpc++.a -l:libgrpc.a -l:libgpr.a -l:libupb.a -l:libaddress_sorting.a
    ${TENSORD_PIC_LIBRARIES} -l:libre2.a  # For its generated tables.
    cares ssl crypto z Threads::Threads)
else()
  target_link_libraries(tensord_shared PRIVATE
    PkgConfig::GRPC protobuf::libprotobuf-lite absl::strings absl::str_format Threads::Threads)
endif()

# The public headers go under tensord/, where their names cannot hide a user's own.
set(include ${PROJECT_BINARY_DIR}/include)
foreach(name client/client client/model client/tensor core/dtype core/graph core/half core/image_info
             core/model_description core/operator_description core/run_options core/shape core/status core/tensor_info)
  file(READ ${PROJECT_SOURCE_DIR}/${name}.h text)
  string(REPLACE "#include \"" "#include \"tensord/" text "${text}")
  file(CONFIGURE OUTPUT ${include}/tensord/${name}.h CONTENT "@text@" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${name}.h)
endforeach()
configure_file(c.h ${include}/tensord/c.h COPYONLY)
configure_file(tensord.h ${include}/tensord/tensord.h COPYONLY)
target_include_directories(tensord_shared INTERFACE $<BUILD_INTERFACE:${include}>)
