file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
tensorkeep_library(storage
  SOURCES ${sources}
  PUBLIC tensorkeep::codec tensorkeep::messages
         absl::flat_hash_map absl::flat_hash_set
         absl::node_hash_map absl::synchronization
  PRIVATE CURL::libcurl nlohmann_json::nlohmann_json OpenSSL::Crypto
          PostgreSQL::PostgreSQL pugixml::pugixml SQLite::SQLite3)
