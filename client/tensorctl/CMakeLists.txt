find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)

tensord_library(tensorctl
  SOURCES bench.cc classes.cc command_line.cc doctor.cc image.cc inspect.cc job.cc latencies.cc
          models.cc npy.cc numbers.cc ops.cc photo.cc picture.cc program_file.cc run.cc top.cc trace.cc
  USES tensord_client PNG::PNG JPEG::JPEG)
target_compile_definitions(tensord_tensorctl PRIVATE TENSORD_VERSION="${PROJECT_VERSION}")
set_source_files_properties(command_line.cc doctor.cc inspect.cc models.cc ops.cc top.cc
  PROPERTIES COMPILE_OPTIONS -O0)

add_executable(tensorctl main.cc)
target_link_libraries(tensorctl PRIVATE tensord_tensorctl)
tensord_precompile(tensord_tensorctl client/client.h)
