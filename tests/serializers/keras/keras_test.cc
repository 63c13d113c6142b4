#include "tests/serializers/harness.h"
#include "tests/serializers/keras/hdf5_file.h"

namespace tensorkeep::hdf5 {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

absl::StatusOr<Collected> DecodeWeights(const std::string& file) {
  return DecodeFile({.path = "m.h5"}, file, {}, 32 * kMiB);
}

TEST(KerasTest, DatasetsAreNamedByTheirPaths) {
  for (const GroupForm form : kGroupForms) {
    const std::string weights = SampleFile(form);
    const std::string archive =
        zip::ZipFile({{"config.json", "{}"}, {"model.weights.h5", weights}});
    for (const auto& [path, file] :
         Folder{{"m.h5", weights}, {"m.keras", archive}}) {
      const Collected got = Must(DecodeFile({.path = path}, file));
      EXPECT_EQ(got.result.format, "keras");
      EXPECT_EQ(got.result.notice, "");
      EXPECT_THAT(
          got.specs,
          ElementsAre(TensorSpec("dense/kernel:0", DType::kFloat16, {1, 2}),
                      TensorSpec("dense/swapped", DType::kInt16, {}),
                      TensorSpec("opaque", DType::kBfloat16, {1})));
      EXPECT_THAT(got.contents, ElementsAre("abcd", "fe", "gh"));
      EXPECT_EQ(got.offsets.front(), file.find("abcd"));
      EXPECT_THAT(got.metadata, ElementsAre(Pair("backend", "jax")));
    }
  }
}

TEST(KerasTest, WhatCannotBeATensorIsSkippedAlone) {
  struct Case {
    std::string type;
    FileBuilder::Messages more;
    std::string why;
  };
  const std::vector<Case> cases = {
      {Int16Type(),
       {{Message::Type::kExternalFiles, "raw.bin"}},
       "its values are in another file"},
      {Int16Type(),
       {{Message::Type::kLayout, "\3\2"}},
       "it is stored in chunks"},
      {Int16Type(),
       {{Message::Type::kLayout, "\4\3"}},
       "it is a view of other datasets"},
      {Int16Type(),
       {{Message::Type::kLayout, "\3\1" + Packed(kNoAddress, uint64_t{2})}},
       "it was never written"},
      {TypeMessage(5, 0, 2), {}, "it does not say what its bytes are"},
      {TypeMessage(6, 0, 2), {}, "its elements are not plain numbers"},
      {TypeMessage(3, 0, 2), {}, "it is text"},
  };
  for (const auto& [type, more, why] : cases) {
    FileBuilder file;
    const Collected got = Must(DecodeWeights(file.Finish(
        file.PutGroup({{"odd", file.PutDataset(type, {}, "??", more)},
                       {"w", file.PutDataset(Int16Type(), {}, "ab")}}))));
    EXPECT_THAT(got.contents, ElementsAre("ab"));
    EXPECT_THAT(got.result.notice, HasSubstr("'odd' (" + why + ")"));
  }
}

TEST(KerasTest, ADatasetMustFitItsBytes) {
  for (const std::string& place :
       {Packed<uint64_t, uint64_t>(96, 4),
        Packed<uint64_t, uint64_t>(UINT64_MAX - 1, 2)}) {
    FileBuilder file;
    const uint64_t dataset = file.PutDataset(
        Int16Type(), {}, "ab", {{Message::Type::kLayout, "\3\1" + place}});
    EXPECT_THAT(
        DecodeWeights(file.Finish(file.PutGroup({{"w", dataset}}))),
        Fails(Reason::kDamagedFile, "object '/w': int16 [] does not fit"));
  }
}

TEST(KerasTest, AGroupIsEnteredOnce) {
  for (const GroupForm form : kGroupForms) {
    FileBuilder file(form);
    uint64_t group =
        file.PutGroup({{"w", file.PutDataset(Int16Type(), {}, "ab")}});
    for (int i = 0; i < 60; ++i)
      group = file.PutGroup({{"a", group}, {"b", group}});
    EXPECT_THAT(Must(DecodeWeights(file.Finish(group))).contents,
                ElementsAre("ab"));
  }
}

TEST(KerasTest, CyclesAndBombsAreRefused) {
  FileBuilder cyclic;
  const uint64_t block = cyclic.Put("");
  cyclic.Put(Packed<uint16_t, uint16_t, uint32_t>(0x10, 16, 0) +
             Packed<uint64_t, uint64_t>(block, 24));
  const uint64_t root = cyclic.PutObject(
      {{Message::Type::kContinuation, Packed<uint64_t, uint64_t>(block, 24)}});
  EXPECT_THAT(DecodeWeights(cyclic.Finish(root)),
              Fails(Reason::kDamagedFile, "contains itself"));

  FileBuilder repeating;
  const uint64_t dataset =
      repeating.PutDataset(Int16Type(), {kMiB}, Zeros(2 * kMiB));
  const std::string file = repeating.Finish(
      repeating.PutGroup(FileBuilder::Links(2000, {"w", dataset})));
  EXPECT_THAT(Must(DecodeWeights(file)).result.notice,
              HasSubstr("repeat their bytes"));
}

TEST(KerasTest, AnIndexJoinsShards) {
  FileBuilder second;
  Folder folder = {
      {"m.weights.json",
       R"({"weight_map": {"/dense": ["m_0.weights.h5", "m_1.weights.h5"]}})"},
      {"class.weights.json", R"({"cat": 0.5})"},
      {"m_0.weights.h5", SampleFile(GroupForm::kSymbolTable)},
      {"m_1.weights.h5",
       second.Finish(second.PutGroup(
           {{"w", second.PutDataset(Int16Type(), {}, "ij")}}))}};
  const std::vector<DecodedSet> sets = Must(DecodeFolder(folder));
  ASSERT_EQ(sets.size(), 1);
  EXPECT_THAT(sets[0].blobs.contents, ElementsAre("abcd", "fe", "gh", "ij"));
  folder.erase("m_1.weights.h5");
  EXPECT_THAT(DecodeFolder(folder),
              Fails(Reason::kMissingShard, "'m_1.weights.h5' is missing"));
}

TEST(KerasTest, ACompressedArchiveIsKept) {
  const std::string archive =
      zip::ZipFile({{"model.weights.h5", SampleFile(GroupForm::kSymbolTable)}},
                   {.deflated = true});
  const Collected got = Must(DecodeFile({.path = "m.keras"}, archive));
  EXPECT_EQ(got.result.format, "");
  EXPECT_THAT(got.result.notice, HasSubstr("not one uncompressed"));
}

}  // namespace
}  // namespace tensorkeep::hdf5
