# Builds as part of Tensorkeep, or by itself against an installed one:
#
#   cmake -S examples -B /tmp/examples -DCMAKE_PREFIX_PATH=/opt/tensorkeep

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.25)
  project(TensorkeepExamples LANGUAGES CXX)
  find_package(Tensorkeep REQUIRED)
endif()

foreach(name put_get checkpoint promote)
  add_executable(${name} ${name}.cc)
  target_link_libraries(${name} PRIVATE tensorkeep::client)
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
endforeach()
