version: v2
lint:
  use:
    - STANDARD
  # These must spell their fields and values as the formats' text files do.
  ignore:
    - tensorkeep/formats
