# Collection, recoding, retention, the scrub, verification and backups.
tensorkeep_library(storage_maintenance
  PUBLIC tensorkeep::journal tensorkeep::versions)
