#include "tensorkeep/storage/model/manifest.h"

#include "tests/storage/support.h"

namespace tensorkeep {
namespace {

// Uses every field.
Manifest FullManifest() {
  BlobSpec tensor = Must(BlobSpec::ForTensor("a/b é", DType::kInt8, {2, 4}));
  tensor.lod = {{0, 2}, {0, 1, 2}};
  tensor.quantization = Quantization{{0.5, -0.0}, {-3, 4}, 0};
  tensor.origin = Origin{"cuda", 1, -1, "host"};
  const ChunkRef left = ChunkRef::Of("abef");
  const ChunkRef right = ChunkRef::Of("cdgh");
  const ChunkRef head = ChunkRef::Of("head");
  return {
      .metadata = {{"", "empty key"}, {"k", "v"}},
      .blobs = {{tensor,
                 {{{{0, 0}, {2, 2}}, {left}}, {{{0, 2}, {2, 2}}, {right}}}},
                {BlobSpec::ForBytes("", "string", 4), {{{}, {left}}}}},
      .files = {{"d/f",
                 7,
                 "toy",
                 "notice",
                 {{.literal = head, .size = 4},
                  {.blob = 1, .blob_offset = 1, .size = 3}}}},
      .sets = {{.name = ".", .blobs = {0}},
               {"d/f", "toy", {{"x", "y"}}, {1}, {0}}},
  };
}

std::string WithChecksum(std::string_view body) {
  RecordWriter out;
  out.Raw(body);
  out.Fixed(Checksum(body));
  return out.bytes();
}

std::string ManifestBody() {
  const std::string bytes = EncodeManifest(FullManifest());
  return bytes.substr(0, bytes.size() - 8);
}

TEST(ManifestTest, RoundTrips) {
  const Manifest before = FullManifest();
  const Manifest after = Must(DecodeManifest(EncodeManifest(before)));
  EXPECT_EQ(EncodeManifest(after), EncodeManifest(before));
  EXPECT_EQ(after.metadata, before.metadata);
  ASSERT_THAT(after.blobs, SizeIs(2));
  EXPECT_EQ(after.blobs[0].spec, before.blobs[0].spec);
  EXPECT_EQ(after.blobs[1].spec, before.blobs[1].spec);
  EXPECT_EQ(after.blobs[0].tiles.at(1).box, (Box{{0, 2}, {2, 2}}));
  EXPECT_EQ(after.blobs[0].tiles.at(1).chunks.at(0).checksum, Checksum("cdgh"));
  EXPECT_EQ(after.files.at(0).notice, "notice");
  EXPECT_EQ(after.files.at(0).extents.at(0).size, 4);
  EXPECT_EQ(after.files.at(0).extents.at(1).blob_offset, 1);
  EXPECT_EQ(after.sets.at(1).metadata, before.sets[1].metadata);
  EXPECT_THAT(after.sets.at(1).files, ElementsAre(0));
}

TEST(ManifestTest, CountsFilesAndDirectBlobsOnce) {
  const Manifest manifest = FullManifest();
  EXPECT_EQ(manifest.Size(), 8 + 7);
  int chunks = 0;
  manifest.ForEachChunk([&](const ChunkRef&) { ++chunks; });
  EXPECT_EQ(chunks, 4);
}

TEST(ManifestTest, TheMemoryToDecodeOneIsKnownWithinAFewTimes) {
  constexpr size_t kBlobs = 10'000;
  Manifest manifest = {.sets = {{.name = "."}}};
  for (size_t i = 0; i < kBlobs; ++i) {
    manifest.blobs.push_back(
        {Must(BlobSpec::ForTensor(fmt::format("model.layers.{}.weight", i),
                                  DType::kInt8, {2, 2})),
         {{Box::Whole({2, 2}), {ChunkRef::Of("abcd")}}}});
    manifest.sets[0].blobs.push_back(i);
  }
  const std::string bytes = EncodeManifest(manifest);
  const uint64_t least =
      kBlobs * (sizeof(BlobEntry) + sizeof(Tile) + sizeof(ChunkRef));
  EXPECT_GT(MemoryToDecode(bytes), least);
  EXPECT_LT(MemoryToDecode(bytes), 4 * least);

  // What it cannot make out counts as the worst case.
  const std::string noise(bytes.size(), '\xff');
  EXPECT_GT(MemoryToDecode(noise), 2 * MemoryToDecode(bytes));
}

TEST(ManifestTest, NoticesAnyFlippedBitOrLostTail) {
  const std::string bytes = EncodeManifest(FullManifest());
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string flipped = bytes;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
    EXPECT_THAT(DecodeManifest(flipped),
                Fails(Reason::kDamagedData, "checksum"));
    EXPECT_THAT(DecodeManifest(bytes.substr(0, at)),
                Fails(Reason::kDamagedData, "checksum"));
  }
}

TEST(ManifestTest, RefusesAMalformedBodyUnderAGoodChecksum) {
  const std::string body = ManifestBody();
  for (size_t size = 0; size < body.size(); ++size) {
    EXPECT_THAT(DecodeManifest(WithChecksum(body.substr(0, size))),
                Fails(Reason::kDamagedData, "malformed"));
  }
  EXPECT_THAT(DecodeManifest(WithChecksum(body + "x")),
              Fails(Reason::kDamagedData, "malformed"));
}

TEST(ManifestTest, RefusesANewerFormatByName) {
  EXPECT_THAT(DecodeManifest(WithChecksum("\x02" + ManifestBody().substr(1))),
              Fails(Reason::kNewerFormat, "format 2"));
}

TEST(ManifestTest, DigestsLeaveOutWhereThingsCameFrom) {
  Manifest manifest = FullManifest();
  const Digest version = DigestOf(manifest);
  const Digest blob = DigestOf(manifest.blobs[0]);
  manifest.blobs[0].spec.origin.reset();
  manifest.files[0].format = manifest.files[0].notice = "other";
  manifest.sets[1].metadata.clear();
  EXPECT_EQ(DigestOf(manifest), version);

  manifest.blobs[0].spec.name = "renamed";
  EXPECT_EQ(DigestOf(manifest.blobs[0]), blob);
  EXPECT_NE(DigestOf(manifest), version);
}

}  // namespace
}  // namespace tensorkeep
