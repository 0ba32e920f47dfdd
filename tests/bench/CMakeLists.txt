set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_library(contenders STATIC cpu_contenders.cc gpu_contenders.cc)
target_link_libraries(contenders PUBLIC tensord_backends)
set_source_files_properties(cpu_contenders.cc PROPERTIES COMPILE_OPTIONS -O2)

add_executable(kernel_bench kernel_bench.cc)
target_link_libraries(kernel_bench PRIVATE contenders tensord_tensorctl)
add_executable(neon_bench neon_bench.cc)
target_link_libraries(neon_bench PRIVATE contenders)
add_executable(load_client load_client.cc)
target_link_libraries(load_client PRIVATE tensord_tensorctl tensord_program)
