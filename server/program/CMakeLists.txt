tensord_library(program
  SOURCES flow_run.cc flow_shapes.cc model_registry.cc plan.cc program_cache.cc
          program_cache_clients.cc program_cache_weights.cc tuner.cc weight_quota.cc
  USES tensord_scheduler)
tensord_precompile(tensord_program server/scheduler/job.h)
