tensord_library(program
  SOURCES catalog.cc catalog_weights.cc model_shelf.cc plan.cc program.cc route.cc tuner.cc
          weight_ledger.cc
  USES tensord_scheduler)
tensord_precompile(tensord_program server/scheduler/job.h)
