# Each layer uses only those before it.
foreach(layer executors scheduler program session transport)
  add_subdirectory(${layer})
endforeach()

tensord_library(server SOURCES options.cc USES tensord_transport)
add_executable(tensord main.cc)
target_link_libraries(tensord PRIVATE tensord_server)
set_source_files_properties(options.cc PROPERTIES COMPILE_OPTIONS -O0)
