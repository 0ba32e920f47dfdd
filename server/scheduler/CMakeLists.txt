tensord_library(scheduler
  SOURCES cost_model.cc fair_queue.cc job.cc placement.cc policy.cc scheduler.cc
          scheduler_gpu.cc
  USES tensord_executors)
tensord_precompile(tensord_scheduler server/scheduler/job.h)
