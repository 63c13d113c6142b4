// Digests may never change. The values are from golden_digests.py.

#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

class DigestTest : public StoreTest {
 protected:
  std::string HexOfOnlyBlob() {
    return ToHex(DigestOf(Must(Load("m"))->manifest().blobs.at(0)).bytes());
  }

  std::string HexOf(const std::string& spec, const std::string& data) {
    v1::PutRequest put = Message("ref: 'm' blobs { spec { " + spec + " } }");
    put.mutable_blobs(0)->set_data(data);
    EXPECT_OK(Put(put));
    return HexOfOnlyBlob();
  }
};

TEST_F(DigestTest, OfPlainBlobs) {
  EXPECT_EQ(HexOf("dtype: 'float32'", std::string("\0\0\xc0\x3f", 4)),
            "6aba5b90dcbb733cdc90a75729bade65c9f6229b80077f0078270cfd8ee2174a");
  EXPECT_EQ(HexOf("dtype: 'int64' shape: [2, 0]", ""),
            "95105df94763ec28ce9df6a9bf8f23e07c10679ba9b124a8b93cfa217b28ff9e");
  EXPECT_EQ(HexOf("kind: BLOB_KIND_BYTES type_name: 'string'", "hello"),
            "d4cc3903b65c4c09875e0504b028fb5fe35477bf9bb77c23cd8521bbfceb8ed4");
  EXPECT_EQ(HexOf("kind: BLOB_KIND_GRAPH type_name: 'onnx'", "graph"),
            "9e13da52f7dbbdea3422e408e4338560e5b46e85f53b32e201319d66ac4f4f58");
  EXPECT_EQ(HexOf("dtype: 'string' shape: 2", "\x02\x03hiyou"),
            "5b7db8fca71b24c1a76d14da0f9c0dcd484a4b4ea1c743dbab4e224b19951c24");
}

TEST_F(DigestTest, OfLodAndQuantization) {
  EXPECT_EQ(
      HexOf("dtype: 'uint8' shape: [5, 1] lod { offsets: [0, 2, 5] }", "12345"),
      "e5a51937fcba358eb48a0996e3d81a134b659a4596f867d7851687aa64a8f881");
  EXPECT_EQ(HexOf("dtype: 'int8' shape: [2, 2] quantization { "
                  "scales: [0.5, 0.25] zero_points: [-3, 4] axis: 0 }",
                  "wxyz"),
            "c55154366d1fc07cf6c3869d4b53cc5d6f5581678d7a59ab2bee65bca45351e4");
}

TEST_F(DigestTest, OfChunksCutAtWholeBlocks) {
  EXPECT_EQ(
      HexOf("dtype: 'q4_0' shape: [60000, 32]", std::string(1080000, 'q')),
      "15b27040e84bb75926b0c1cb828196c52c19c5549c20afa85f4d8ab3a45e8f60");
}

TEST_F(DigestTest, OfTilesDeclaredOutOfOrder) {
  const std::string id = Must(Begin(R"(ref: 'm'
      blobs { spec { name: 'g' dtype: 'uint8' shape: [2, 4] }
              tile { start: [0, 2] shape: [2, 2] } }
      blobs { spec { name: 'g' dtype: 'uint8' shape: [2, 4] }
              tile { start: [0, 0] shape: [2, 2] } })"));
  ASSERT_OK(Send(id, "blob: 'g' tile_start: [0, 2]", 0, "cdgh"));
  ASSERT_OK(Send(id, "blob: 'g' tile_start: [0, 0]", 0, "abef"));
  ASSERT_OK(Commit(id));
  EXPECT_EQ(HexOfOnlyBlob(),
            "493610652ef48dabeff0d7978264589eb0618ab3c4afa6e93750d94cc54cb265");
}

TEST_F(DigestTest, OfAVersionOfBlobsInAnyOrder) {
  v1::PutRequest put = Message(R"(ref: 'm'
      options { metadata { key: 'step' value: '100' }
                metadata { key: 'by' value: 'é' } }
      blobs { spec { name: 'words' dtype: 'string' shape: 2 }
              data: '\002\003hiyou' }
      blobs { spec { name: 'tokens' dtype: 'uint8' shape: [5, 1]
                     lod { offsets: [0, 2, 5] } }
              data: '12345' }
      blobs { spec { name: 'weights' dtype: 'int8' shape: [2, 2]
                     quantization { scales: [0.5, 0.25] zero_points: [-3, 4]
                                    axis: 0 } }
              data: 'wxyz' })");
  const std::string golden =
      "sha256:"
      "64dbb137112c8d8ad812f6670d8624444f7327809d6ead2cb44b8218b126263a";
  EXPECT_EQ(Must(Put(put)).digest(), golden);
  put.mutable_blobs()->SwapElements(0, 2);
  put.set_ref("other/name:tag");
  EXPECT_EQ(Must(Put(put)).digest(), golden);
}

TEST_F(DigestTest, OfAVersionOfFiles) {
  std::string body;
  for (int i = 0; i < 27000; ++i) body += "0123456789";
  const Manifest manifest{
      .blobs = {{Must(BlobSpec::ForTensor("grid", DType::kUint8, {2, 4})),
                 {{{{0, 0}, {2, 2}}, {ChunkRef::Of("abef")}},
                  {{{0, 2}, {2, 2}}, {ChunkRef::Of("cdgh")}}}},
                {Must(BlobSpec::ForTensor("body", DType::kUint8, {270000})),
                 {{{{0}, {270000}}, {ChunkRef::Of(body)}}}}},
      .files = {{.path = "config.json",
                 .extents = {{.literal = ChunkRef::Of("{}"), .size = 2}}},
                {.path = "empty"},
                {.path = "model.toy",
                 .extents = {{.literal = ChunkRef::Of("a toy's header.."),
                              .size = 16},
                             {.blob = 1, .size = 270000},
                             {.literal = ChunkRef::Of("tail"), .size = 4}}}},
      .sets = {{.name = ".", .blobs = {0}}},
  };
  EXPECT_EQ(ToHex(DigestOf(manifest).bytes()),
            "9749fd575284fe51fc32ec6ae875e7fe51c6e2d92e5fb98303760c1f0499556d");
}

}  // namespace
}  // namespace tensorkeep
