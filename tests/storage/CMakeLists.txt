tensorkeep_test(storage_test
  SOURCES
    catalog_test.cc collector_test.cc cutting_test.cc damage_test.cc
    digest_test.cc failure_test.cc format_test.cc manifest_test.cc open_test.cc
    pack_store_test.cc put_test.cc query_plan_test.cc rig.cc tags_test.cc
    tiles_test.cc traffic_test.cc uploads_test.cc versions_test.cc write_behind_test.cc
  LINK tensorkeep::storage)
target_compile_definitions(storage_test PRIVATE
  TENSORKEEP_FORMATS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
