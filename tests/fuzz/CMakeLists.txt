# Other presets never build this, but list it for clang-tidy.
add_executable(tensorkeep-fuzz EXCLUDE_FROM_ALL
  heap_meter.cc main.cc targets.cc
  ../serializers/conformance/differences.cc
  ../serializers/conformance/round_trip.cc)
target_include_directories(tensorkeep-fuzz PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(tensorkeep-fuzz
  PRIVATE tensorkeep::op_spec tensorkeep::serializers)
tensorkeep_warnings(tensorkeep-fuzz)
if(NOT TENSORKEEP_FUZZ)
  return()
endif()

target_link_options(tensorkeep-fuzz PRIVATE -fsanitize=fuzzer)

# The rest shortens the build. Generated code is not ours to check, and the
# fuzzer should not spend its time on covering the checks.
foreach(target tensorkeep_protos tensorkeep_schemas)
  target_compile_options(${target} PRIVATE -O0 -g0 -fno-sanitize=all)
endforeach()
target_compile_options(tensorkeep-fuzz PRIVATE -fno-sanitize=fuzzer-no-link)

# Most of a file's cost is in its headers, so each folder compiles as one unit.
foreach(target tensorkeep_tensor tensorkeep_graph tensorkeep_serializers
               tensorkeep_op_spec tensorkeep-fuzz)
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endforeach()
set_target_properties(tensorkeep_serializers PROPERTIES UNITY_BUILD_MODE GROUP)
get_target_property(sources tensorkeep_serializers SOURCES)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME group)
  set_source_files_properties("${source}"
    TARGET_DIRECTORY tensorkeep_serializers PROPERTIES UNITY_GROUP "${group}")
endforeach()
