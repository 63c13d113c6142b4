# Each format is a folder, and formats.cc lists them.
file(GLOB sources CONFIGURE_DEPENDS *.cc */*.cc)

tensorkeep_library(serializers
  SOURCES ${sources}
  PUBLIC tensorkeep::tensor tensorkeep::graph tensorkeep::schemas
  PRIVATE absl::function_ref absl::strings nlohmann_json::nlohmann_json
          ZLIB::ZLIB)
