find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
tensord_library(transport
  SOURCES grpc_server.cc listeners.cc local_server.cc poller.cc queries.cc ring.cc ring_server.cc
          run_call.cc
  USES tensord_session ${GRPC_REFLECTION})
target_compile_definitions(tensord_transport PUBLIC TENSORD_VERSION="${PROJECT_VERSION}")
