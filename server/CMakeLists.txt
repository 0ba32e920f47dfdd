pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)

# Each layer uses only those before it.
foreach(layer base executors scheduler program session transport)
  add_subdirectory(${layer})
endforeach()

tensord_library(server
  SOURCES config_file.cc crash_record.cc options.cc service_manager.cc
  USES tensord_transport PkgConfig::SYSTEMD)
add_executable(tensord main.cc)
target_link_libraries(tensord PRIVATE tensord_server)
set_source_files_properties(options.cc PROPERTIES COMPILE_OPTIONS -O0)
