file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
tensord_library(client SOURCES ${sources} USES tensord_proto)
tensord_precompile(tensord_client client/connection.h)
