tensord_library(core
  SOURCES atomic_file.cc copy.cc dma_buf.cc dtype.cc files.cc graph.cc half.cc image_info.cc
          model_description.cc operator_description.cc overlap.cc shape.cc status.cc tensor_info.cc text.cc window.cc
  USES absl::strings absl::str_format)
tensord_precompile(tensord_core core/tensor_info.h)
