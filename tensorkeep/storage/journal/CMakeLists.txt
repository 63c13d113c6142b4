# The catalog's copy among the packs, and rebuilding a catalog from it.
tensorkeep_library(journal
  PUBLIC tensorkeep::chunks)
