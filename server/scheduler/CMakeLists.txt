tensord_library(scheduler
  SOURCES cost_model.cc fair_queue.cc gpu_allowance.cc guest_threads.cc job.cc memory_quota.cc
          placement.cc policy.cc policy_sharing.cc scheduler.cc scheduler_continuations.cc
          scheduler_gpu.cc scheduler_guests.cc window_shares.cc
  USES tensord_executors)
tensord_precompile(tensord_scheduler server/scheduler/job.h)
