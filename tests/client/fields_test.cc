#include "tensorkeep/client/fields.h"

#include "gtest/gtest.h"
#include "tensorkeep/client/net/messages.h"

namespace tensorkeep::client {
namespace {

template <typename Proto>
int FieldsOf() {
  return Proto::descriptor()->field_count();
}

TEST(FieldsTest, ListsEveryFieldOfTheMessages) {
  EXPECT_EQ(FieldCount<Version>(), FieldsOf<v1::Version>());
  EXPECT_EQ(FieldCount<FileInfo>(), FieldsOf<v1::FileInfo>());
  EXPECT_EQ(FieldCount<WeightSet>(), FieldsOf<v1::WeightSet>());
  EXPECT_EQ(FieldCount<Tag>(), FieldsOf<v1::Tag>());
  EXPECT_EQ(FieldCount<TagMove>(), FieldsOf<v1::TagMove>());
  EXPECT_EQ(FieldCount<Damage>(), FieldsOf<v1::Damage>());
  EXPECT_EQ(FieldCount<Deletion>(), FieldsOf<v1::DeleteResponse>());
  EXPECT_EQ(FieldCount<PinInfo>(), FieldsOf<v1::PinInfo>());
  EXPECT_EQ(FieldCount<Resident>(), FieldsOf<v1::Resident>());
  EXPECT_EQ(FieldCount<Usage>(), FieldsOf<v1::Usage>());
  EXPECT_EQ(FieldCount<Retention>(), FieldsOf<v1::Retention>());
  EXPECT_EQ(FieldCount<Pruned>(), FieldsOf<v1::SetRetentionResponse>());
  EXPECT_EQ(FieldCount<CacheStats>(), FieldsOf<v1::CacheStats>());
  EXPECT_EQ(FieldCount<Format>(), FieldsOf<v1::Format>());
  EXPECT_EQ(FieldCount<Verification>(), FieldsOf<v1::VerifyResponse>());
  EXPECT_EQ(FieldCount<Collection>(), FieldsOf<v1::CollectResponse>());
  EXPECT_EQ(FieldCount<Manifest>(), FieldsOf<v1::GetManifestResponse>());
  EXPECT_EQ(FieldCount<Commit>(), FieldsOf<v1::CommitUploadResponse>());
  EXPECT_EQ(FieldCount<BlobStats>(), FieldsOf<v1::BlobStats>());
  EXPECT_EQ(FieldCount<PickleGlobal>(), FieldsOf<v1::PickleGlobal>());
  EXPECT_EQ(FieldCount<PickledFile>(), FieldsOf<v1::PickledFile>());
  EXPECT_EQ(FieldCount<FileDiff>(), FieldsOf<v1::FileDiff>());
  EXPECT_EQ(FieldCount<Protection>(), FieldsOf<v1::Protection>());
  EXPECT_EQ(FieldCount<Renamed>(), FieldsOf<v1::RenameResponse>());
  // Less the two by which the pages compare a stretch at a time.
  EXPECT_EQ(FieldCount<Difference>(), FieldsOf<v1::DiffResponse>() - 2);
  EXPECT_EQ(FieldCount<Pinned>(), FieldsOf<v1::PinResponse>());
  // A put has no files.
  EXPECT_EQ(FieldCount<Commit>(), FieldsOf<v1::PutResponse>() + 1);
  // Less `state`, since only open uploads are listed.
  EXPECT_EQ(FieldCount<UploadInfo>(), FieldsOf<v1::Upload>() - 1);
  // The fields of `store` stand in its place.
  EXPECT_EQ(FieldCount<Stats>(),
            FieldsOf<v1::GetStatsResponse>() - 1 + FieldsOf<v1::StoreStats>());
}

// These two are converted by hand. Before raising a count, add the field in
// cli/results_json.cc, in python/native/results.cc and _types.py, and in
// transfer/download.cc or methods/inspect.cc.
TEST(FieldsTest, KnowsEveryFieldOfTheResultsWithoutAList) {
  EXPECT_EQ(MemberCount<BlobInfo>(), 2);
  EXPECT_EQ(FieldsOf<v1::BlobInfo>(), 4);
  EXPECT_EQ(MemberCount<BlobDiff>(), 8);
  EXPECT_EQ(FieldsOf<v1::BlobDiff>(), 8);
}

TEST(FieldsTest, TellsAbsentFromZero) {
  v1::Usage usage;
  EXPECT_EQ(Plain<Usage>(usage).quota_bytes, std::nullopt);
  usage.set_quota_size(0);
  EXPECT_EQ(Plain<Usage>(usage).quota_bytes, 0);

  v1::GetStatsResponse stats;
  stats.mutable_store()->mutable_scrub_time();
  EXPECT_EQ(Plain<Stats>(stats).scrub_time, absl::UnixEpoch());
  EXPECT_EQ(Plain<Stats>(stats).backup_time, std::nullopt);
}

}  // namespace
}  // namespace tensorkeep::client
