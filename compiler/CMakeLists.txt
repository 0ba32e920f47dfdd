file(GLOB sources CONFIGURE_DEPENDS *.cc passes/*.cc)
tensord_library(compiler SOURCES ${sources} USES tensord_kernels_registry)
tensord_precompile_as(tensord_compiler tensord_kernels_base)
