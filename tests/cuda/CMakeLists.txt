# The simulated driver. It is never installed or bundled.
add_library(simulated_cuda MODULE
  simulated/devices.cc simulated/memory.cc simulated/state.cc
  simulated/streams.cc simulated/virtual_memory.cc)
target_include_directories(simulated_cuda PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(simulated_cuda PRIVATE Threads::Threads)
target_link_options(simulated_cuda PRIVATE LINKER:-soname,libcuda.so.1)
tensorkeep_warnings(simulated_cuda)
set_target_properties(simulated_cuda PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 UNITY_BUILD ON
  LIBRARY_OUTPUT_DIRECTORY "${TENSORKEEP_SIMULATED_DIR}")

add_library(tensorkeep_gpu_test_main STATIC gpu_test.cc)
target_include_directories(tensorkeep_gpu_test_main
  PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(tensorkeep_gpu_test_main
  PUBLIC tensorkeep::tensor absl::synchronization GTest::gmock ${CMAKE_DL_LIBS})
target_compile_options(tensorkeep_gpu_test_main PRIVATE -O0)
tensorkeep_warnings(tensorkeep_gpu_test_main)

tensorkeep_device_test(device_test SOURCES device_test.cc)
