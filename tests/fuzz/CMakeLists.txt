# One program holds every target; $TENSORD_FUZZ_TARGET chooses. Without libFuzzer, it gives each a
# few thousand seeded random inputs.
add_executable(fuzzer
  cache_files.cc calls.cc fuzz.cc import.cc kserve.cc npy.cc onnx.cc operators.cc request.cc rig.cc ring.cc
  session.cc tflite.cc)
add_dependencies(fuzzer tensord_translators_generated)
target_include_directories(fuzzer SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/importers/generated)
target_compile_definitions(fuzzer PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)
target_link_libraries(fuzzer PRIVATE tensord_server tensord_tensorctl)
set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
if(TENSORD_SANITIZE MATCHES fuzzer)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  target_sources(fuzzer PRIVATE without_libfuzzer.cc)
  foreach(name request operators session calls kserve ring npy onnx tflite cache)
    add_test(NAME fuzz.${name} COMMAND fuzzer)
    set_tests_properties(fuzz.${name} PROPERTIES LABELS cpu ENVIRONMENT TENSORD_FUZZ_TARGET=${name})
  endforeach()
endif()
