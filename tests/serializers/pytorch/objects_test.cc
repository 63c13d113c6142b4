// Objects of any class are inert data, which may have tensors in it.

#include "tests/serializers/harness.h"
#include "tests/serializers/pytorch/checkpoints.h"

namespace tensorkeep::pytorch {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;

absl::StatusOr<Collected> DecodeValue(
    const std::string& value,
    const std::vector<std::string>& storages = {"abcdef"}) {
  return DecodeFile({.path = "m.pt"}, ZipCheckpoint(value, storages), {},
                    64 * kMiB);
}

Folder TensorsIn(const Collected& got) {
  Folder tensors;
  for (const BlobSpec& spec : got.specs)
    tensors[spec.name] = got.BytesOf(spec.name);
  return tensors;
}

std::string NumpyDType(const std::string& order, const std::string& code) {
  return Call("numpy", "dtype", {Str(code), "\x89", "\x88"}) +
         Tuple({Int(3), Str(order)}) + "b";
}

std::string NumpyArray(const std::string& dtype,
                       const std::vector<int64_t>& shape,
                       const std::string& data, bool column_major = false) {
  return Call("numpy._core.multiarray", "_reconstruct") +
         Tuple({Int(1), Ints(shape), dtype, column_major ? "\x88" : "\x89",
                data}) +
         "b";
}

// Protocol 2 has no bytes, so it spells them as text.
std::string Encoded(const std::string& utf8) {
  return Call("_codecs", "encode", {Str(utf8), Str("latin1")});
}

TEST(ObjectsTest, TensorsAreNamedByTheirPaths) {
  const Collected got = Must(DecodeValue(Dict({
      {"args", Instance("argparse", "Namespace",
                        {{"lr", Float(0.5)}, {"mean", ByteAt(0)}})},
      {"slots", Global("my", "Slots") + ")\x81" +
                    Tuple({"N", Dict({{"w", ByteAt(1)}})}) + "b"},
      {"pair", Global("my", "Pair") + Tuple({Int(4), ByteAt(2)}) + "\x81"},
      {"by_class", "}" + Global("my", "Callback") + ByteAt(3) + "s"},
      {"subclass", Dict({{"w", ByteAt(4)}}, Call("my", "Dict"))},
      {"old", "(" + Global("my", "Old") + "o" + Dict({{"w", ByteAt(5)}}) + "b"},
      {"out", Call("pathlib", "PosixPath", {Str("/"), Str("runs"), Str("7")})},
  })));
  EXPECT_EQ(got.result.notice, "");
  EXPECT_EQ(TensorsIn(got), (Folder{{"args.mean", "a"},
                                    {"slots.w", "b"},
                                    {"pair.1", "c"},
                                    {"by_class.my.Callback", "d"},
                                    {"subclass.w", "e"},
                                    {"old.w", "f"}}));
  EXPECT_THAT(got.metadata,
              ElementsAre(Pair("args.lr", "0.5"), Pair("out", "/runs/7"),
                          Pair("pair.0", "4")));
}

TEST(ObjectsTest, AModuleHasTheNamesOfItsStateDict) {
  const std::string layer =
      Instance("torch.nn", "Linear",
               {{"_parameters", Dict({{"weight", ByteAt(0)}, {"bias", "N"}})},
                {"_buffers", Dict({{"mean", ByteAt(1)}, {"cache", ByteAt(2)}})},
                {"_non_persistent_buffers_set",
                 Call("builtins", "set", {List({Str("cache")})})},
                {"_modules", Dict({})},
                {"alias", ByteAt(0)},
                {"training", "\x88"}});
  const Collected got =
      Must(DecodeValue(Instance("my", "Net",
                                {{"_parameters", Dict({})},
                                 {"_modules", Dict({{"fc", layer}})},
                                 {"anchors", View(Storage("1"), 0, {}, {})}}),
                       {"abcdef", "z"}));
  EXPECT_EQ(TensorsIn(got),
            (Folder{{"fc.weight", "a"}, {"fc.mean", "b"}, {"anchors", "z"}}));
  EXPECT_THAT(got.metadata, IsEmpty());
}

TEST(ObjectsTest, NumpysArraysAreTensorsAndItsScalarsMetadata) {
  const Collected got = Must(DecodeValue(Dict({
      {"text",
       NumpyArray(NumpyDType("|", "u1"), {3}, Encoded("a\xc3\xbf\xc2\x80"))},
      {"big", NumpyArray(NumpyDType(">", "i2"), {1}, "C\2ab")},
      {"fortran", NumpyArray(NumpyDType("|", "u1"), {2, 2}, "C\4acbd", true)},
      {"buffer", Call("numpy._core.numeric", "_frombuffer",
                      {"C\2xy", NumpyDType("<", "f2"), Ints({1}), Str("C")})},
      {"jax",
       Call("jax._src.array", "_reconstruct_array",
            {"N", "N",
             Tuple({Int(1), Ints({}), NumpyDType("|", "u1"), "\x89", "C\1j"}),
             "}"})},
      {"objects", NumpyArray(NumpyDType("|", "O8"), {1}, List({ByteAt(0)}))},
      {"best", Call("numpy._core.multiarray", "scalar",
                    {NumpyDType("<", "i2"), Encoded("\xc3\xbe\xc3\xbf")})},
  })));
  EXPECT_EQ(TensorsIn(got), (Folder{{"text", "a\xff\x80"},
                                    {"big", "ba"},
                                    {"fortran", "abcd"},
                                    {"buffer", "xy"},
                                    {"jax", "j"},
                                    {"objects.0", "a"}}));
  EXPECT_THAT(got.metadata, ElementsAre(Pair("best", "-2")));
  EXPECT_THAT(DecodeValue(NumpyArray(NumpyDType("|", "u1"), {9}, "C\1x"), {}),
              Fails(Reason::kDamagedFile, "cannot be spelled in 1 bytes"));
  EXPECT_THAT(
      DecodeValue(NumpyArray(NumpyDType("|", "u1"), {1}, Encoded("\xc4\x80")),
                  {}),
      Fails(Reason::kDamagedFile, "misspelled"));
}

TEST(ObjectsTest, ASubclassGivesItsInnerTensors) {
  const std::string wrapper =
      Call("torch._tensor", "_rebuild_from_type_v2",
           {Global("torch._utils", "_rebuild_wrapper_subclass"),
            Global("torchao", "Int8Tensor"), Tuple({}),
            Dict({{"qdata", ByteAt(0)}, {"scale", ByteAt(1)}})});
  EXPECT_EQ(TensorsIn(Must(DecodeValue(Dict({{"w", wrapper}})))),
            (Folder{{"w.qdata", "a"}, {"w.scale", "b"}}));
}

TEST(ObjectsTest, TorchScriptGivesItsAttributesAndConstants) {
  std::vector<zip::TestMember> members = MembersOf(Instance(
      "__torch__.my", "Net", {{"training", "\x88"}, {"w", ByteAt(1)}}));
  members.push_back({"archive/constants.pkl", Pickled(Tuple({ByteAt(0)}))});
  members.push_back({"archive/constants/0", "z"});
  EXPECT_EQ(
      TensorsIn(Must(DecodeFile({.path = "m.pt"}, zip::ZipFile(members)))),
      (Folder{{"w", "b"}, {"CONSTANTS.0", "z"}}));
}

TEST(ObjectsTest, WhatCannotBeATensorIsSkippedAlone) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {Storage("0"), "'odd' (it is a bare storage)"},
      {Call("torch._utils", "_rebuild_sparse_tensor"),
       "'odd' (it is sparse or nested)"},
      {NumpyArray(NumpyDType("<", "M8"), {1}, "C\10--------"),
       "'odd' (no tensor has NumPy's dtype '<M8')"},
      {Instance("my", "Array", {{"data", Encoded(std::string(300'000, 'x'))}}),
       "'odd.data' (it is raw bytes)"},
      {Dict({{std::string(3000, 'k'), ByteAt(0)}}), "blob name"},
  };
  for (const auto& [value, notice] : cases) {
    const Collected got =
        Must(DecodeValue(Dict({{"odd", value}, {"w", ByteAt(0)}})));
    EXPECT_EQ(TensorsIn(got), (Folder{{"w", "a"}}));
    EXPECT_THAT(got.result.notice, HasSubstr(notice));
  }
}

TEST(ObjectsTest, AFileWithoutTensorsIsKeptInSilence) {
  const Collected got = Must(DecodeValue(
      Instance("transformers", "TrainingArguments", {{"seed", Int(1)}}), {}));
  EXPECT_EQ(got.result.format, "");
  EXPECT_EQ(got.result.notice, "");
}

TEST(ObjectsTest, ReferencesBackAreCutAndAWebIsWalkedOnce) {
  const std::string owner =
      Global("my", "Owner") + ")\x81q\1" +
      Dict({{"w", ByteAt(0)},
            {"parts", List({Instance("my", "Part", {{"owner", "h\1"}})})}}) +
      "b";
  EXPECT_EQ(TensorsIn(Must(DecodeValue(owner))), (Folder{{"w", "a"}}));

  std::string web = Instance("my", "Node", {{"w", ByteAt(0)}});
  for (int i = 0; i < 60; ++i)
    web = Instance("my", "Node", {{"a", web.append("q\1")}, {"b", "h\1"}});
  EXPECT_THAT(Must(DecodeValue(web)).contents, ElementsAre("a"));
}

}  // namespace
}  // namespace tensorkeep::pytorch
