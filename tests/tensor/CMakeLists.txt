tensorkeep_test(tensor_test
  SOURCES
    backoff_test.cc box_copy_test.cc digest_batch_test.cc encoding_test.cc
    executor_test.cc file_test.cc page_pool_test.cc
    shape_test.cc tensor_test.cc text_test.cc timestamp_test.cc
  LINK tensorkeep::device)

tensorkeep_test(codec_test SOURCES codec_test.cc LINK tensorkeep::codec)
tensorkeep_seeds(codec_test)
