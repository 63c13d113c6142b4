# Packs in S3.
tensorkeep_library(s3
  PUBLIC tensorkeep::http_client tensorkeep::packs tensorkeep::storage_model
  PRIVATE tensorkeep::disk nlohmann_json::nlohmann_json
          OpenSSL::Crypto pugixml::pugixml ZLIB::ZLIB)
