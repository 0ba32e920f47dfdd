find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(EXIF REQUIRED IMPORTED_TARGET libexif)

tensord_library(formats
  SOURCES latencies.cc npy.cc numbers.cc program_file.cc text_file.cc
  USES tensord_client nlohmann_json::nlohmann_json)
tensord_precompile(tensord_formats client/client.h)
tensord_library(tensorctl
  SOURCES bench.cc boxes.cc check.cc classes.cc command_line.cc detections.cc doctor.cc exif.cc
          gpu_advice.cc image.cc inspect.cc job.cc labels.cc made_up_inputs.cc models.cc ops.cc photo.cc
          picture.cc profile.cc report.cc run.cc top.cc trace.cc trials.cc
  USES tensord_formats tensord_importers PNG::PNG JPEG::JPEG PkgConfig::EXIF)
target_compile_definitions(tensord_tensorctl PRIVATE TENSORD_VERSION="${PROJECT_VERSION}")
set_source_files_properties(
  check.cc command_line.cc doctor.cc gpu_advice.cc inspect.cc labels.cc models.cc ops.cc photo.cc
  profile.cc report.cc top.cc
  PROPERTIES COMPILE_OPTIONS -O0)

add_executable(tensorctl main.cc)
target_link_libraries(tensorctl PRIVATE tensord_tensorctl)
tensord_precompile(tensord_tensorctl client/client.h)
