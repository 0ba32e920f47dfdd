# Each target sees the headers of its own folder and of the targets that it uses, and no others, so
# an include that points the wrong way does not compile. The view is a tree of symbolic links.

# tensord_precompile(TARGET header...), for a target with many files. The most used come too.
function(tensord_precompile target)
  # Clang refuses a precompiled header in a file with flags of its own.
  get_target_property(reused ${target} TENSORD_REUSED)
  if(TENSORD_PRECOMPILE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT reused)
    list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
    target_precompile_headers(${target} PRIVATE
      <algorithm> <cmath> <numeric> <absl/strings/str_join.h> ${PROJECT_SOURCE_DIR}/core/errors.h ${ARGN})
  endif()
endfunction()

# tensord_precompile_as(TARGET OTHER) uses the header that was precompiled for OTHER.
function(tensord_precompile_as target other)
  get_target_property(reused ${target} TENSORD_REUSED)
  if(TENSORD_PRECOMPILE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT reused)
    target_precompile_headers(${target} REUSE_FROM ${other})
  endif()
endfunction()

# tensord_library(NAME [FOLDER subfolder] SOURCES file... USES target...) defines tensord_NAME for the
# current folder, or for one below it.
function(tensord_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FOLDER" "SOURCES;USES")
  if(TENSORD_REUSE AND name MATCHES "${TENSORD_REUSE}")
    # An empty library, which can still be given flags, stands in front of the other build's.
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cc CONTENT "")
    add_library(tensord_${name} STATIC ${PROJECT_BINARY_DIR}/empty.cc)
    file(RELATIVE_PATH place ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_BINARY_DIR})
    target_link_libraries(tensord_${name} PUBLIC ${TENSORD_REUSE_FROM}/${place}/libtensord_${name}.a)
    set_target_properties(tensord_${name} PROPERTIES TENSORD_REUSED ON)
  else()
    add_library(tensord_${name} STATIC ${arg_SOURCES})
  endif()
  set_target_properties(tensord_${name} PROPERTIES TENSORD_SOURCES "${arg_SOURCES}")
  target_link_libraries(tensord_${name} PUBLIC ${arg_USES})

  set(source ${CMAKE_CURRENT_SOURCE_DIR})
  if(arg_FOLDER)
    string(APPEND source /${arg_FOLDER})
  endif()
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${source})
  set(view ${PROJECT_BINARY_DIR}/views/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${view}/${parent})
  file(CREATE_LINK ${source} ${view}/${folder} SYMBOLIC)
  target_include_directories(tensord_${name} PUBLIC ${view})
endfunction()

# Lets `target` write `#include "path/name.cl.inc"` for each file, to get its text as a literal.
function(tensord_embed target)
  set(root ${PROJECT_BINARY_DIR}/embedded)
  foreach(file IN LISTS ARGN)
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${file})
    file(READ ${file} text)
    file(CONFIGURE OUTPUT ${root}/${name}.inc CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  target_include_directories(${target} PRIVATE ${root})
endfunction()
