tensord_library(executors
  SOURCES arena_pool.cc cpu_pool.cc gpu_executor.cc gpu_flight.cc gpu_worker.cc partition.cc
          topology.cc
  USES tensord_base tensord_backends)
tensord_precompile(tensord_executors server/executors/partition.h)
