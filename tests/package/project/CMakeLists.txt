cmake_minimum_required(VERSION 3.22)
project(outside CXX)

if(TENSORD_GIT)
  include(FetchContent)
  FetchContent_Declare(tensord GIT_REPOSITORY ${TENSORD_GIT} GIT_TAG ${TENSORD_TAG})
  FetchContent_MakeAvailable(tensord)
else()
  find_package(tensord 0.1 REQUIRED)
endif()

add_executable(argmax argmax.cc)
target_link_libraries(argmax PRIVATE tensord::client)
