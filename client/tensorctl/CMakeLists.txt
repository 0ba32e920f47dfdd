find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)

tensord_library(tensorctl
  SOURCES bench.cc command_line.cc doctor.cc image.cc inspect.cc job.cc latencies.cc npy.cc
          program_file.cc top.cc trace.cc
  USES tensord_client PNG::PNG JPEG::JPEG)
target_compile_definitions(tensord_tensorctl PRIVATE TENSORD_VERSION="${PROJECT_VERSION}")
set_source_files_properties(command_line.cc doctor.cc inspect.cc top.cc PROPERTIES COMPILE_OPTIONS -O0)

add_executable(tensorctl main.cc)
target_link_libraries(tensorctl PRIVATE tensord_tensorctl)
