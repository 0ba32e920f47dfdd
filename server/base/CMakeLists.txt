tensord_library(base SOURCES heartbeat.cc lean_heap.cc log.cc USES tensord_core Threads::Threads)
