find_package(nlohmann_json REQUIRED)
pkg_check_modules(ZMQ REQUIRED IMPORTED_TARGET libzmq)

tensord_library(frigate
  SOURCES detector.cc endpoint.cc model_types.cc
  USES tensord_formats tensord_importers nlohmann_json::nlohmann_json PkgConfig::ZMQ)
add_executable(tensord-frigate main.cc)
target_link_libraries(tensord-frigate PRIVATE tensord_frigate)
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
