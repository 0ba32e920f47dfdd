# The package is put together in python/tensord under the build folder, for the tests. A wheel gets the
# same files from the component `python`, with the library and a daemon for spawn().
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(tensord_python NO_EXTRAS arrays.cc models.cc module.cc running.cc sessions.cc)
target_link_libraries(tensord_python PRIVATE tensord::client)
add_dependencies(tensord_python tensord)
set(package ${PROJECT_BINARY_DIR}/python/tensord)
set_target_properties(tensord_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)

file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tensord tensord/*.py*)
foreach(file IN LISTS files)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tensord/${file} ${package}/${file} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin/tensord ${package}/tensord SYMBOLIC)

set(wheel DESTINATION tensord COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS tensord_python tensord ${wheel})
install(FILES $<TARGET_FILE:tensord_shared> RENAME libtensord.so.0 ${wheel})
if(TENSORD_BUILD_PROVIDER)
  add_dependencies(tensord_python tensord_onnxruntime)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib/libtensord_onnxruntime.so ${package}/libtensord_onnxruntime.so SYMBOLIC)
  install(TARGETS tensord_onnxruntime ${wheel})
endif()
