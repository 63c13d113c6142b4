# Other presets never build this, but list it for clang-tidy.
add_executable(tensorkeep-fuzz EXCLUDE_FROM_ALL
  heap_meter.cc hub_targets.cc main.cc targets.cc
  ../serializers/conformance/differences.cc
  ../serializers/conformance/round_trip.cc)
target_link_libraries(tensorkeep-fuzz
  PRIVATE tensorkeep::codec tensorkeep::hub_wire tensorkeep::op_spec
          tensorkeep::serializers)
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
tensorkeep_unity(tensorkeep-fuzz)
