# The port for Prometheus and for probes.
tensorkeep_library(server_monitor
  PUBLIC tensorkeep::journal tensorkeep::server_http tensorkeep::server_memory
         PkgConfig::prometheus
  PRIVATE tensorkeep::storage_maintenance)
