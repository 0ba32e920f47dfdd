tensord_library(executors
  SOURCES arena_pool.cc cpu_pool.cc gpu_executor.cc gpu_flight.cc gpu_worker.cc segment.cc
          topology.cc
  USES tensord_base tensord_kernels)
tensord_precompile(tensord_executors server/executors/segment.h)
