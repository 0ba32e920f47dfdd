tensord_library(program
  SOURCES catalog.cc plan.cc program.cc route.cc tuner.cc
  USES tensord_scheduler)
