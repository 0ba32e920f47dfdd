tensord_library(client
  SOURCES buffer_pool.cc client.cc connection.cc fork_guard.cc ring_client.cc rpc.cc run.cc
          session.cc tensor.cc
  USES tensord_proto)
add_library(tensord::client ALIAS tensord_client)

add_subdirectory(tensorctl)
