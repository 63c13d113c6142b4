# The web pages, and the calls that they make.
tensorkeep_library(server_pages PUBLIC tensorkeep::server_hub)

# The files of web/ go into the binary as they are.
file(GLOB assets CONFIGURE_DEPENDS web/*.html web/*.css web/*.js web/*.svg)
set(table "${CMAKE_CURRENT_BINARY_DIR}/asset_table.cc")
add_custom_command(OUTPUT "${table}"
  COMMAND "${CMAKE_COMMAND}" "-DASSETS=${assets}" "-DTABLE=${table}"
          -P "${PROJECT_SOURCE_DIR}/cmake/EmbedAssets.cmake"
  DEPENDS ${assets} "${PROJECT_SOURCE_DIR}/cmake/EmbedAssets.cmake"
  VERBATIM)
target_sources(tensorkeep_server_pages PRIVATE "${table}")
set_source_files_properties("${table}" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
