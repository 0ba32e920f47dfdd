tensord_library(base SOURCES lean_heap.cc log.cc pulse.cc USES tensord_core Threads::Threads)
