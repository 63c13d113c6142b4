tensorkeep_test(serializers_test
  SOURCES
    export_test.cc npy_test.cc registry_test.cc reorder_test.cc
    safetensors_test.cc weight_sets_test.cc
  LINK tensorkeep::serializers)
