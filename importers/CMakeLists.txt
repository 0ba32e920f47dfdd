add_subdirectory(onnx)

# The part of the client's Model that reads files.
tensord_library(importers SOURCES load.cc USES tensord_client)
target_link_libraries(tensord_importers PRIVATE tensord_onnx)
