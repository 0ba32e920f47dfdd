tensord_library(client
  SOURCES attempt.cc buffer_pool.cc client.cc connection.cc fork_guard.cc link.cc ring_client.cc
          rpc.cc run.cc session.cc shared_buffer.cc target.cc tensor.cc
  USES tensord_proto)
set_target_properties(tensord_client PROPERTIES EXCLUDE_FROM_ALL ON)

add_subdirectory(shared)
