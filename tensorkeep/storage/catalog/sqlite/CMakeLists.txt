# The catalog in SQLite.
tensorkeep_library(sqlite
  PUBLIC tensorkeep::disk tensorkeep::schema
  PRIVATE tensorkeep::tables PkgConfig::sqlite)
