tensord_library(client
  SOURCES allocation.cc attempt.cc buffer_pool.cc client.cc connection.cc fork_guard.cc link.cc
          model.cc ring_client.cc rpc.cc run.cc session.cc shared_buffer.cc target.cc tensor.cc
  USES tensord_proto)
set_target_properties(tensord_client PROPERTIES EXCLUDE_FROM_ALL ON)

add_subdirectory(onnx)
target_link_libraries(tensord_client PRIVATE tensord_onnx)

add_subdirectory(shared)
tensord_precompile(tensord_client client/connection.h)
