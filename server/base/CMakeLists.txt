tensord_library(base SOURCES log.cc pulse.cc USES tensord_core Threads::Threads)
