# Packs in S3.
tensorkeep_library(s3
  PUBLIC tensorkeep::packs tensorkeep::storage_model
  PRIVATE tensorkeep::disk CURL::libcurl nlohmann_json::nlohmann_json
          OpenSSL::Crypto pugixml::pugixml ZLIB::ZLIB)
