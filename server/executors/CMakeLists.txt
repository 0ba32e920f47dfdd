tensord_library(executors
  SOURCES arena_pool.cc cpu_pool.cc gpu_executor.cc segment.cc topology.cc
  USES tensord_kernels)
