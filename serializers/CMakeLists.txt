tensorkeep_library(serializers
  SOURCES
    export.cc file_names.cc formats.cc json.cc registry.cc reorder.cc
    serializer.cc weight_sets.cc
    npy/header.cc npy/literal.cc npy/npy.cc
    raw/raw.cc
    safetensors/dtypes.cc safetensors/header.cc safetensors/index.cc
    safetensors/safetensors.cc safetensors/writer.cc
  PUBLIC tensorkeep::tensor
  PRIVATE absl::function_ref absl::strings nlohmann_json::nlohmann_json)
