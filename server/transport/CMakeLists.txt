find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-pull)
tensord_library(transport
  SOURCES access.cc connections.cc grpc_server.cc listeners.cc local_server.cc metrics.cc poller.cc
          queries.cc ring.cc ring_server.cc run_call.cc telemetry.cc
  USES tensord_session ${GRPC_REFLECTION} PkgConfig::PROMETHEUS)
target_compile_definitions(tensord_transport PUBLIC TENSORD_VERSION="${PROJECT_VERSION}")
tensord_precompile(tensord_transport server/session/engine.h proto/convert.h)
