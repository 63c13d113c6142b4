// Puts, idempotency keys and dedup.

#include "tensorkeep/storage/ingest/put.h"

#include "tensorkeep/storage/versions/usage.h"
#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

using PutTest = StoreTest;

TEST_F(PutTest, EverySizeSurvivesARestart) {
  const size_t sizes[] = {
      0, 1, kMaxInlineBytes, kMaxInlineBytes + 1, kMiB, 2 * kMiB + 1};
  for (const size_t size : sizes) {
    EXPECT_EQ(Must(Put(fmt::format("m{}", size), Noise(size, size))).size(),
              size);
    EXPECT_EQ(PackPaths().empty(), size <= kMaxInlineBytes);
  }
  ASSERT_OK(Reopen());
  for (const size_t size : sizes) {
    EXPECT_THAT(Read(fmt::format("m{}", size)), Gives(Noise(size, size)));
  }
}

TEST_F(PutTest, RefusesBadRequestsAndKeepsNothing) {
  const auto put = [&](const std::string& blobs) {
    return Put(Message("ref: 'm' " + blobs));
  };
  const std::string byte =
      "blobs { spec { name: 'x' dtype: 'uint8' } data: 'a' }";
  EXPECT_THAT(put(""), Fails(Reason::kInvalidRequest, "at least one"));
  EXPECT_THAT(put(byte + byte), Fails(Reason::kInvalidRequest, "'x'"));
  EXPECT_THAT(put(byte + "options { ttl {} }"),
              Fails(Reason::kInvalidRequest, "above zero"));
  EXPECT_THAT(put("blobs { spec { name: 'x' dtype: 'int32' } data: 'abc' }"),
              Fails(Reason::kInvalidTensor, "'x'"));
  EXPECT_THAT(
      put(R"(blobs { spec { name: 'x' dtype: 'string' } data: '\005abc' })"),
      Fails(Reason::kInvalidTensor, "'x'"));
  EXPECT_THAT(
      put("blobs { spec { name: 'x' dtype: 'uint8' } data: 'a' xxh3: 1 }"),
      Fails(Reason::kChecksumMismatch, "'x'"));
  EXPECT_THAT(Put("m@1", "a"), Fails(Reason::kInvalidName, "immutable"));
  EXPECT_EQ(Stats().version_count() + Stats().chunk_count(), 0);
}

TEST_F(PutTest, ABatchIsAllOrNothing) {
  v1::PutRequest used = PutOf("m", "first");
  used.set_idempotency_key("key");
  ASSERT_OK(Put(used));
  used.set_ref("other");

  const v1::PutRequest large = PutOf("large", Noise(kPacked, 1));
  const v1::PutRequest* const failing[] = {&large, &used};
  EXPECT_THAT(PutVersions(store(), failing), Fails(Reason::kKeyReused, "key"));
  EXPECT_EQ(NumberOf("large"), 0);
  EXPECT_THAT(PackPaths(), IsEmpty());

  const v1::PutRequest* const twice[] = {&large, &large};
  EXPECT_EQ(Must(PutVersions(store(), twice)).at(1).version().number(), 2);
  EXPECT_THAT(Read("large@1"), Gives(Noise(kPacked, 1)));
}

TEST_F(PutTest, AKeyGivesTheFirstAnswerUntilItIsCollected) {
  v1::PutRequest put = PutOf("m", "a");
  put.set_idempotency_key("key");
  InParallel(4, [&](int) { EXPECT_EQ(Must(Put(put)).number(), 1); });
  ASSERT_OK(Reopen());
  ASSERT_OK(CollectFully());
  EXPECT_EQ(Must(Put(put)).number(), 1);

  clock.Advance(absl::Hours(1));
  ASSERT_OK(CollectFully());
  EXPECT_EQ(Must(Put(put)).number(), 2);
}

TEST_F(PutTest, AKeyStandsForOneRequest) {
  v1::PutRequest put = PutOf("m", "a");
  put.set_idempotency_key("key");
  ASSERT_OK(Put(put));

  v1::PutRequest other = put;
  other.mutable_blobs(0)->set_data("b");
  EXPECT_THAT(Put(other), Fails(Reason::kKeyReused, "'key'"));
  other = put;
  other.mutable_options()->mutable_ttl()->set_seconds(1);
  EXPECT_THAT(Put(other), Fails(Reason::kKeyReused, "'key'"));
  EXPECT_THAT(Delete("m@1", "idempotency_key: 'key'"),
              Fails(Reason::kKeyReused, "'key'"));
  other.set_idempotency_key("new\nline");
  EXPECT_THAT(Put(other), Fails(Reason::kInvalidRequest, "printable"));
}

TEST_F(PutTest, AFailedRequestDoesNotUseUpItsKey) {
  const std::string key = "idempotency_key: 'key'";
  EXPECT_THAT(Delete("m@1", key), Fails(Reason::kVersionNotFound, "m@1"));
  ASSERT_OK(Put("m", "a"));
  EXPECT_OK(Delete("m@1", key));
  EXPECT_OK(Delete("m@1", key));
}

TEST_F(PutTest, ANamespaceStoresAChunkOnce) {
  const std::string chunk = Noise(kMiB, 1);
  ASSERT_OK(Put("team/a", chunk + chunk + "tail"));
  ASSERT_OK(Put("team/b", chunk + "tail"));
  ASSERT_OK(Upload("team/c", chunk + chunk));
  EXPECT_EQ(Stats().stored_size(), kMiB + 4);
  EXPECT_THAT(PackPaths(), SizeIs(1));
  EXPECT_THAT(Read("team/c"), Gives(chunk + chunk));
}

TEST_F(PutTest, NamespacesShareNothingEvenInOneBatch) {
  const std::string data = Noise(kPacked, 1);
  const v1::PutRequest first = PutOf("a/m", data);
  const v1::PutRequest second = PutOf("a-b/m", data);
  const v1::PutRequest* const batch[] = {&first, &second};
  ASSERT_OK(PutVersions(store(), batch));
  ASSERT_OK(Upload("a0/m", data));

  std::vector<std::string> spaces;
  v1::GetUsageRequest request = Message("page_size: 1");
  do {
    const v1::GetUsageResponse page =
        Must(GetUsage(store(), request, Scope::All()));
    spaces.push_back(page.namespaces(0).namespace_());
    EXPECT_EQ(page.namespaces(0).stored_size(), kPacked);
    EXPECT_EQ(page.namespaces(0).version_count(), 1);
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  EXPECT_THAT(spaces, UnorderedElementsAre("a", "a-b", "a0"));

  ASSERT_OK(Purge("a/m@1"));
  ASSERT_OK(CollectFully());
  EXPECT_EQ(Stats().stored_size(), 2 * kPacked);
  EXPECT_THAT(Read("a-b/m"), Gives(data));
}

TEST_F(PutTest, APackEndsWithItsOwnIndex) {
  const std::string data = Noise(kPacked, 1);
  ASSERT_OK(Put("team/m", data));
  const std::string pack = Slurp(PackPaths().at(0));
  const std::string_view bytes = pack;
  RecordReader footer(bytes.substr(bytes.size() - 24));
  const uint64_t size = footer.Fixed();
  const std::string_view index = bytes.substr(bytes.size() - 24 - size, size);
  EXPECT_EQ(footer.Fixed(), Checksum(index));
  EXPECT_EQ(footer.rest(), "TKPACK01");

  RecordReader entry(index);
  EXPECT_EQ(entry.Text(), "team");
  EXPECT_EQ(entry.Hash(), Digest::Of(data));
  EXPECT_EQ(entry.Uint(), data.size());
  EXPECT_EQ(entry.Fixed(), Checksum(data));
  EXPECT_EQ(entry.Uint(), 0);
  const uint64_t offset = entry.Uint();
  EXPECT_TRUE(bytes.substr(offset, entry.Uint()) == data);
  EXPECT_TRUE(entry.done());
}

TEST_F(PutTest, AManifestCanSpanPages) {
  v1::PutRequest put = Message("ref: 'm'");
  const auto name = [](int i) { return fmt::format("{:2000}", i); };
  for (int i = 0; i < 600; ++i) {
    *put.add_blobs() = PutOf("", std::to_string(i)).blobs(0);
    put.mutable_blobs(i)->mutable_spec()->set_name(name(i));
  }
  ASSERT_OK(Put(put));
  EXPECT_EQ(Sql("SELECT count(*) FROM manifest_pages"), 2);
  EXPECT_THAT(Read("m", name(599)), Gives("599"));
  EXPECT_THAT(Read("m", "absent"), Fails(Reason::kBlobNotFound, "'absent'"));
}

TEST_F(PutTest, PutsThatGoInTogetherSucceedOrFailAlone) {
  constexpr int kThreads = 8;
  constexpr int kRounds = 20;
  PutQueue queue(store());
  InParallel(kThreads, [&](int thread) {
    for (int round = 0; round < kRounds; ++round) {
      // Each request is made by two threads, with one key.
      const std::string data = fmt::format("{} {}", thread / 2, round);
      v1::PutRequest put = PutOf(round % 3 == 0 ? "m:tag" : "m", data);
      put.set_idempotency_key(data);
      const bool doomed = thread / 2 == 0 && round % 2 == 0;
      if (doomed) put.mutable_options()->set_base("absent");
      const auto response = queue.Put(put);
      if (doomed) {
        EXPECT_THAT(response, Fails(Reason::kVersionNotFound, "absent"));
      } else {
        EXPECT_THAT(Read(Must(response).version().ref()), Gives(data));
      }
    }
  });
  EXPECT_EQ(NumberOf("m"), kThreads / 2 * kRounds - kRounds / 2);
}

}  // namespace
}  // namespace tensorkeep
