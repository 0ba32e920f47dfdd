tensord_library(session
  SOURCES admission.cc buffer.cc call.cc engine.cc model_file.cc model_store.cc monitor.cc quotas.cc
          session.cc
  USES tensord_program tensord_proto)
tensord_precompile(tensord_session server/scheduler/job.h)
