tensorkeep_library(codec
  SOURCES codec.cc plane.cc shuffle.cc
  PUBLIC tensorkeep::tensor
  PRIVATE PkgConfig::zstd)

# At -O2, GCC leaves these loops scalar.
target_compile_options(tensorkeep_codec PRIVATE $<$<CONFIG:Release>:-O3>)
