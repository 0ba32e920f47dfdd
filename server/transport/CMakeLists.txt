find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-pull)
pkg_check_modules(HTTP REQUIRED IMPORTED_TARGET libmicrohttpd gnutls)
find_package(nlohmann_json REQUIRED)
tensord_library(transport
  SOURCES access.cc call_server.cc connections.cc grpc_server.cc hand_off.cc http_server.cc kserve.cc kserve_grpc.cc kserve_http.cc
          listeners.cc local_server.cc metrics.cc poller.cc queries.cc ring.cc ring_server.cc run_call.cc telemetry.cc
  USES tensord_session ${GRPC_REFLECTION} PkgConfig::PROMETHEUS PkgConfig::HTTP
       nlohmann_json::nlohmann_json tensord_proto_kserve)
if(CMAKE_BUILD_TYPE STREQUAL Release)  # Their time goes to copying tensors.
  set_source_files_properties(kserve.cc kserve_grpc.cc kserve_http.cc PROPERTIES COMPILE_OPTIONS -Og)
endif()
target_compile_definitions(tensord_transport PUBLIC TENSORD_VERSION="${PROJECT_VERSION}")
tensord_precompile(tensord_transport server/session/engine.h proto/convert.h)
