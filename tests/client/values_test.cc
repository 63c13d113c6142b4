// What goes in comes out, by the unary path and by the streamed one.

#include <algorithm>
#include <numeric>
#include <thread>

#include "tensorkeep/base/limits.h"
#include "tests/client/harness.h"

namespace tensorkeep::client {
namespace {

using testing::ElementsAre;

using Values = ClientTest;

std::vector<Blob> OddBlobs() {
  const auto tensor = [](const char* name, DType dtype, const Shape& shape) {
    return Must(BlobSpec::ForTensor(name, dtype, shape));
  };
  const std::array<uint32_t, 4> bits = {0x7FC00001, 0x7F800001, 0xFFC12345,
                                        0x80000000};
  const std::vector<std::string> words = {"", "重み", std::string("a\0b", 3),
                                          std::string(300, 'x')};
  BlobSpec annotated = tensor("annotated", DType::kInt8, {3, 2});
  annotated.lod = {{0, 2}, {0, 1, 3}};
  annotated.quantization = {{0.5, 0.25}, {-1, 1}, 1};
  annotated.origin = {.type = "cuda", .id = 1, .host = "node"};
  std::vector<Blob> blobs = {
      BlobOf(tensor("rank 0", DType::kInt16, {}), "ab"),
      BlobOf(tensor("[0]", DType::kFloat32, {0}), ""),
      BlobOf(tensor("[2,0]", DType::kFloat32, {2, 0}), ""),
      BlobOf(tensor("NaN", DType::kFloat32, {4}), AsChars(std::span(bits))),
      BlobOf(tensor("4 bits", DType::kFloat4E2m1fn, {3, 2}), "abc"),
      BlobOf(tensor("q4_0", DType::kQ4_0, {32}), std::string(18, 'q')),
      BlobOf(annotated, "abcdef"),
      BlobOf(BlobSpec::ForBytes("note", "string", 5), "hello"),
      Must(Tensor::FromStrings("words", words, {2, 2}, {{0, 1, 2}}))};
  for (const char* name : {"", "../up", "/a/b", ".", "*", "вес.层"}) {
    blobs.push_back(BlobOf(tensor(name, DType::kUint8, {1}), "n"));
  }
  return blobs;
}

void ExpectSameBlob(const Blob& got, const Blob& expected) {
  EXPECT_TRUE(got.spec() == expected.spec()) << expected.spec().name;
  EXPECT_TRUE(got.bytes() == expected.bytes()) << expected.spec().name;
}

void ExpectSameBlobs(const Model& model, const std::vector<Blob>& expected) {
  ASSERT_EQ(model.blobs.size(), expected.size());
  std::map<std::string, const Blob*> by_name;
  for (const Blob& blob : model.blobs) by_name[blob.spec().name] = &blob;
  for (const Blob& blob : expected) {
    ExpectSameBlob(*by_name.at(blob.spec().name), blob);
  }
}

TEST_F(Values, PutAndGetAtEverySize) {
  for (const size_t count : {0, 1, 1024, 262'144, 700'000, 5'000'001}) {
    const std::vector<uint32_t> values = Counting(count);
    EXPECT_EQ(Must(client_.Put(model_, values)).version.bytes, 4 * count);
    EXPECT_TRUE(Must(client_.Get<uint32_t>(model_)) == values) << count;
    std::vector<uint32_t> out(count, 7);
    EXPECT_THAT(Must(client_.GetInto(model_, out)).shape, ElementsAre(count));
    EXPECT_TRUE(out == values) << count;
  }
}

TEST_F(Values, OddBlobsComeBackByBothPaths) {
  std::vector<Blob> blobs = OddBlobs();
  for (const bool streamed : {false, true}) {
    if (streamed) {
      blobs.push_back(BlobOf(BlobSpec::ForBytes("large", "", 5 * kMiB),
                             std::string(5 * kMiB, 'x')));
    }
    ASSERT_THAT(client_.Save(model_, blobs, {.metadata = {{"step", "7"}}}),
                IsOk());
    const Model model = Must(client_.Load(model_));
    EXPECT_EQ(model.metadata, (Metadata{{"step", "7"}}));
    ExpectSameBlobs(model, blobs);
    for (const Blob& blob : blobs) {
      ExpectSameBlob(Must(client_.GetBlob(model_, {blob.spec().name})), blob);
    }
  }
}

TEST_F(Values, LargeStringsBlocksAndLodComeBack) {
  constexpr uint64_t kRows = 2'000'000;  // Its LoD outgrows one message.
  Lod lod(1, std::vector<uint64_t>(kRows + 1));
  std::iota(lod[0].begin(), lod[0].end(), 0);
  const std::vector<uint32_t> values = Counting(kRows);
  const BlobSpec blocks =
      Must(BlobSpec::ForTensor("blocks", DType::kQ4_0, {400'000, 32}));
  const std::vector<std::string> lines(5000, std::string(1000, 's'));
  const std::vector<Blob> blobs = {
      Must(Tensor::FromValues<uint32_t>("lod", values, {kRows}, lod)),
      BlobOf(blocks, AsChars(std::span(values)).substr(0, blocks.bytes)),
      Must(Tensor::FromStrings("lines", lines, {5000}))};
  ASSERT_THAT(client_.Save(model_, blobs), IsOk());
  ExpectSameBlobs(Must(client_.Load(model_)), blobs);
  ExpectSameBlob(Must(client_.GetBlob(model_, {"lod"})), blobs.front());
}

TEST_F(Values, ManyBlobsSpanManyMessages) {
  std::vector<Blob> blobs;
  std::vector<Selector> backwards;
  for (uint32_t i = 0; i < 20'000; ++i) {
    const std::string name = std::string(250, 'n') + std::to_string(i);
    blobs.push_back(Must(Tensor::FromValues<uint32_t>(name, {&i, 1}, {})));
    backwards.push_back({name});
  }
  std::ranges::reverse(backwards);
  ASSERT_THAT(client_.Save(model_, blobs), IsOk());
  const Model model = Must(client_.Load(model_, backwards));
  ExpectSameBlobs(model, blobs);
  EXPECT_EQ(model.blobs.front().spec().name, blobs.back().spec().name);
}

TEST_F(Values, SlicesAreBoxes) {
  constexpr uint32_t kSide = 2000;
  ASSERT_THAT(client_.Put(model_, Counting(kSide * kSide), {kSide, kSide}),
              IsOk());
  const auto get = [&](const char* slice) {
    return client_.Get<uint32_t>(model_, {.slice = Must(ParseSlice(slice))});
  };
  EXPECT_THAT(Must(get("1:3,5:7")), ElementsAre(2005, 2006, 4005, 4006));
  EXPECT_THAT(Must(get("-1:,-1:")), ElementsAre(kSide * kSide - 1));
  EXPECT_THAT(Must(get("5:5")), ElementsAre());
  EXPECT_THAT(get(":,:,:"), Fails(Reason::kInvalidSlice, ""));

  std::vector<uint32_t> expected = Counting(kSide * kSide);
  std::erase_if(expected, [](uint32_t value) { return value % kSide < 3; });
  EXPECT_TRUE(Must(get(":,3:")) == expected);
}

TEST_F(Values, AMismatchLeavesTheBufferAlone) {
  for (const size_t count : {4, 1'000'000}) {
    ASSERT_THAT(client_.Put(model_, Counting(count)), IsOk());
    std::vector<float> floats(count, 7);
    std::vector<uint32_t> longer(count + 1, 7);
    EXPECT_THAT(client_.Get<float>(model_),
                Fails(Reason::kTypeMismatch, "not float32"));
    EXPECT_THAT(client_.GetInto(model_, floats),
                Fails(Reason::kTypeMismatch, "not float32"));
    EXPECT_THAT(client_.GetInto(model_, longer),
                Fails(Reason::kTypeMismatch, "buffer"));
    EXPECT_EQ(floats.front(), 7);
    EXPECT_EQ(longer.front(), 7);
  }
}

TEST_F(Values, BadWritesCommitNothing) {
  EXPECT_THAT(client_.Put(model_, Counting(5), {2, 3}),
              Fails(Reason::kInvalidTensor, "24 bytes"));
  const Blob blob = OddBlobs().front();
  EXPECT_THAT(client_.Save(model_, std::vector{blob, blob}),
              Fails(Reason::kInvalidName, "rank 0"));
  const BlobView short_view{blob.spec(), "a"};
  EXPECT_THAT(client_.Save(model_, {&short_view, 1}),
              Fails(Reason::kInvalidTensor, "rank 0"));
  EXPECT_THAT(client_.Put(model_, Counting(1), {}, {.device = "cuda:99"}),
              Fails(Reason::kDeviceUnavailable, "cuda:99"));
  EXPECT_THAT(client_.Resolve(model_), Fails(Reason::kVersionNotFound, model_));
}

TEST_F(Values, FilesTravelBesideBlobs) {
  const Blob blob = OddBlobs().front();
  const BlobView view{blob.spec(), blob.bytes()};
  const FileView config{"sub/config.json", "{}"};
  ASSERT_THAT(client_.Save(model_, {&view, 1}, {&config, 1}), IsOk());

  std::string got;
  const Writer append = [&](std::string_view bytes) {
    got += bytes;
    return absl::OkStatus();
  };
  EXPECT_THAT(client_.ReadFile(model_, config.path, append), IsOk());
  EXPECT_THAT(client_.ReadBlob(model_, {}, {}, append), IsOk());
  EXPECT_THAT(client_.ReadBlob(model_, {}, {"npy"}, append), IsOk());
  EXPECT_THAT(got, testing::StartsWith("{}ab\x93NUMPY"));
  EXPECT_THAT(client_.ReadFile(model_, "nope", append),
              Fails(Reason::kFileNotFound, "nope"));

  const Writer refuse = [](auto) { return absl::UnavailableError("mine"); };
  EXPECT_EQ(client_.ReadFile(model_, config.path, refuse).status(),
            absl::UnavailableError("mine"));
}

TEST_F(Values, RowsOfASlice) {
  Must(client_.Put(model_, Counting(12), {4, 3}));
  const auto rows = [&](const Selector& selector) {
    return client_.Get<uint32_t>(model_, selector);
  };
  EXPECT_THAT(Must(rows({.rows = {3, 0, 3}})),
              ElementsAre(9, 10, 11, 0, 1, 2, 9, 10, 11));
  EXPECT_THAT(Must(rows({.slice = {{2, 4}, {1, 2}}, .rows = {1, 0}})),
              ElementsAre(10, 7));
  EXPECT_THAT(rows({.slice = {{2, 4}}, .rows = {2}}),
              Fails(Reason::kInvalidSlice, "row 2 is outside"));
  EXPECT_THAT(rows({.rows = std::vector<uint64_t>(16'385)}),
              Fails(Reason::kLimitExceeded, "rows"));

  Must(client_.Save(model_, OddBlobs()));
  for (const char* name : {"rank 0", "note", "words", "q4_0", "[0]"}) {
    EXPECT_THAT(client_.GetBlob(model_, {.name = name, .rows = {0}}),
                Fails(Reason::kInvalidSlice, name));
  }
  EXPECT_EQ(Must(client_.GetBlob(model_, {.name = "[2,0]", .rows = {1}}))
                .spec()
                .shape,
            (Shape{1, 0}));
  EXPECT_EQ(Must(client_.GetBlob(model_, {.name = "annotated", .rows = {2, 0}}))
                .bytes(),
            "efab");
}

TEST_F(Values, ManyAtOnce) {
  std::vector<Blob> blobs = OddBlobs();
  const std::vector<uint32_t> large = Counting(1'500'000);
  blobs.insert(
      blobs.begin() + 2,
      BlobOf(Must(BlobSpec::ForTensor("large", DType::kUint32, {large.size()})),
             AsChars(std::span(large))));
  std::vector<NamedValue> values;
  std::vector<std::string> refs;
  for (const Blob& blob : blobs) {
    refs.push_back(model_ + std::to_string(refs.size()));
    values.push_back({refs.back(), {blob.spec(), blob.bytes()}});
  }
  const std::vector<Commit> commits = Must(client_.PutMany(values));
  const std::vector<Model> models = Must(client_.GetMany(refs));
  ASSERT_EQ(models.size(), blobs.size());
  for (size_t i = 0; i < blobs.size(); ++i) {
    EXPECT_EQ(models[i].version.ExactRef(), commits[i].version.ExactRef());
    ExpectSameBlobs(models[i], {blobs[i]});
  }

  values.back().blob.data = "too long";
  EXPECT_THAT(client_.PutMany(values),
              Fails(Reason::kInvalidTensor, refs.back()));
  EXPECT_EQ(Must(client_.Resolve(refs.front())).number, 1);
}

TEST_F(Values, EditsChangeATensorOfSeveralTiles) {
  const auto spec = [](const char* name, const Shape& shape) {
    return Must(BlobSpec::ForTensor(name, DType::kUint8, shape));
  };
  const std::vector<BlobView> tiles = {
      {.spec = spec("w", {2, 2}), .data = "ac", .tile = Box{{0, 0}, {2, 1}}},
      {.spec = spec("w", {2, 2}), .data = "bd", .tile = Box{{0, 1}, {2, 1}}}};
  Must(client_.Save(model_, tiles));
  const auto edit = [&](const char* name, const char* values) {
    const BlobView row{spec(name, {1, 2}), "XY"};
    return client_.Save(model_, {&row, 1}, {},
                        {.derive_from = model_,
                         .edits = {{values, "w"}, {values, "w", {0, 0}}}});
  };
  EXPECT_THAT(edit("w", "w"), Fails(Reason::kInvalidRequest, "of their own"));
  EXPECT_THAT(edit("row", "other"), Fails(Reason::kBlobNotFound, "other"));
  ASSERT_THAT(edit("row", "row"), IsOk());
  EXPECT_EQ(Must(client_.GetBlob(model_)).bytes(), "XYcdXY");
}

TEST_F(Values, OneClientServesManyThreads) {
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (size_t i = 0; i < 8; ++i) {
    threads.emplace_back([this, i] {
      const std::vector<uint32_t> values = Counting(1 + i * 300'000);
      const Commit commit = Must(client_.Put(model_, values));
      EXPECT_TRUE(Must(client_.Get<uint32_t>(commit.version.ref)) == values);
    });
  }
  threads.clear();
  EXPECT_EQ(Must(client_.Resolve(model_)).number, 8);
}

}  // namespace
}  // namespace tensorkeep::client
