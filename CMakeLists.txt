cmake_minimum_required(VERSION 3.25)
project(Tensorkeep VERSION 0.1.0 LANGUAGES C CXX)

option(TENSORKEEP_TESTS "Build the tests, examples and benchmarks" ON)
option(TENSORKEEP_WERROR "Treat warnings as errors" OFF)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

foreach(folder protos tensor serializers storage rpc server client)
  if(EXISTS "${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt")
    add_subdirectory(${folder})
  endif()
endforeach()
include(cmake/Install.cmake)

if(TENSORKEEP_TESTS)
  enable_testing()
  foreach(folder tests/tensor tests/serializers tests/storage tests/rpc
                 tests/server tests/client examples bench)
    if(EXISTS "${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt")
      add_subdirectory(${folder})
    endif()
  endforeach()
endif()
