# The methods of Client. This is the target that programs link.
tensorkeep_library(client
  PUBLIC tensorkeep::client_api tensorkeep::device
  PRIVATE tensorkeep::client_folders tensorkeep::client_hub tensorkeep::conventions)
