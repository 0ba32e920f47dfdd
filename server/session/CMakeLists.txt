tensord_library(session
  SOURCES admission.cc buffer.cc engine.cc quotas.cc session.cc
  USES tensord_program tensord_proto)
