#include "tests/serializers/harness.h"
#include "tests/serializers/pytorch/checkpoints.h"

namespace tensorkeep::pytorch {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

absl::StatusOr<Collected> DecodeTensor(
    const std::string& value,
    const std::vector<std::string>& storages = {"abcdef"}) {
  return DecodeFile({.path = "w.pt", .format = "pytorch"},
                    ZipCheckpoint(value, storages));
}

std::string Quantized(const std::vector<std::string>& quantizer) {
  return Call("torch._utils", "_rebuild_qtensor",
              {Storage("0", "QInt8"), Int(0), Ints({2, 3}), Ints({3, 1}),
               Tuple(quantizer), "\x89", "N"});
}

TEST(PytorchTest, ViewsOfOneStorageInEachFormOfZip) {
  const std::string storage = Storage("0");
  const std::string state =
      Dict({{"whole", View(storage, 0, {2, 1, 3}, {3, 99, 1})},
            {"tied", View(storage, 0, {6}, {1})},
            {"row", View(storage, 3, {3}, {1})},
            {"transposed", View(storage, 0, {3, 2}, {1, 3})},
            {"column", View(storage, 1, {2}, {3})},
            {"expanded", View(storage, 4, {3, 2}, {0, 1})},
            {"windows", View(storage, 0, {3, 3}, {1, 1})},
            {"empty", View(storage, 99, {0, 2}, {7, 7})}});
  for (const zip::TestForm& form : zip::AllTestForms()) {
    const Collected got = Must(
        DecodeFile({.path = "m.bin"}, zip::ZipFile(MembersOf(state), form)));
    EXPECT_EQ(got.result.format, "pytorch");
    EXPECT_EQ(got.result.notice, "");
    for (const auto& [name, bytes] : Folder{{"whole", "abcdef"},
                                            {"tied", "abcdef"},
                                            {"row", "def"},
                                            {"transposed", "adbecf"},
                                            {"column", "be"},
                                            {"expanded", "efefef"},
                                            {"windows", "abcbcdcde"},
                                            {"empty", ""}}) {
      EXPECT_EQ(got.BytesOf(name), bytes) << name;
    }
    for (const char* name : {"whole", "tied", "row"}) {
      EXPECT_EQ(got.offsets.at(got.IndexOf(name)).has_value(), !form.deflated)
          << name;
    }
  }
}

TEST(PytorchTest, TheDTypeIsTheStoragesOrAnArgument) {
  const auto type_of = [](const std::string& value) {
    return Must(DecodeTensor(value)).specs.at(0).TypeText();
  };
  const auto newer = [](const std::string& dtype) {
    return View(Storage("0"), 1, {2}, {1}, Global("torch", dtype),
                "_rebuild_tensor_v3");
  };
  EXPECT_EQ(type_of(View(Storage("0", "BFloat16"), 0, {3}, {1})),
            "bfloat16 [3]");
  EXPECT_EQ(type_of(newer("float8_e4m3fn")), "float8_e4m3fn [2]");
  EXPECT_EQ(type_of(newer("float4_e2m1fn_x2")), "float4_e2m1fn [4]");
  EXPECT_THAT(Must(DecodeTensor(newer("uint16"))).contents,
              ElementsAre("cdef"));
  EXPECT_THAT(DecodeTensor(newer("complex32")),
              Fails(Reason::kUnsupportedContent, "'torch.complex32'"));
}

TEST(PytorchTest, WrappersAreSeenThroughAndTheDeviceIsRecorded) {
  const std::string arguments =
      Tuple({Storage("0", "Byte", 6, "cuda:3"), Int(1), Ints({2}), Ints({1})});
  const std::string maker = Global("torch._utils", "_rebuild_tensor");
  const std::string tensor = maker + arguments + "R";
  for (const std::string& value :
       {tensor,
        Call("torch._utils", "_rebuild_parameter", {tensor, "\x88", "N"}),
        Call("torch._tensor", "_rebuild_from_type_v2",
             {maker, Global("torch", "Tensor"), arguments, "}"})}) {
    const Collected got = Must(DecodeTensor(value));
    EXPECT_THAT(got.contents, ElementsAre("bc"));
    EXPECT_EQ(got.specs.at(0).origin, (Origin{"cuda", 3}));
  }
  const std::string moved =
      Call("torch._utils", "_rebuild_device_tensor_from_cpu_tensor",
           {ByteAt(0), Global("torch", "uint8"), Str("xla:1"), "\x89"});
  EXPECT_EQ(Must(DecodeTensor(moved)).specs.at(0).origin, (Origin{"xla", 1}));
}

TEST(PytorchTest, HonoursTheByteOrder) {
  const auto decode = [](const std::string& order) {
    std::vector<zip::TestMember> members =
        MembersOf(View(Storage("0", "Short"), 0, {2}, {2}));
    members.push_back({"archive/byteorder", order});
    return DecodeFile({.path = "m.pt", .format = "pytorch"},
                      zip::ZipFile(members));
  };
  EXPECT_THAT(Must(decode("little")).contents, ElementsAre("abef"));
  EXPECT_THAT(Must(decode("big")).contents, ElementsAre("bafe"));
  EXPECT_THAT(decode("middle"),
              Fails(Reason::kDamagedFile, "byte order is 'middle'"));
}

TEST(PytorchTest, QuantizedTensorsKeepTheirParameters) {
  EXPECT_EQ(Must(DecodeTensor(Quantized({Global("torch", "per_tensor_affine"),
                                         Float(0.5), Int(-3)})))
                .specs.at(0)
                .quantization,
            (Quantization{{0.5}, {-3}}));
  const Collected got = Must(
      DecodeTensor(Quantized({Global("torch", "per_channel_affine"),
                              View(Storage("1", "Double"), 0, {2}, {1}),
                              View(Storage("2", "Long"), 1, {2}, {1}), Int(0)}),
                   {"abcdef", zip::Packed(0.5, 0.25),
                    zip::Packed<int64_t, int64_t, int64_t>(9, 1, -1)}));
  EXPECT_EQ(got.specs.at(0).TypeText(), "int8 [2, 3]");
  EXPECT_EQ(got.specs.at(0).quantization,
            (Quantization{{0.5, 0.25}, {1, -1}, 0}));
  EXPECT_EQ(got.result.notice, "");
}

TEST(PytorchTest, NamesEachDefectOfATensor) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {View(Storage("0"), 0, {7}, {1}),
       "tensor 'w': uint8 [7] with strides [1] from element 0 runs past"},
      {View(Storage("0"), 6, {}, {}), "runs past its storage of 6 bytes"},
      {View(Storage("0", "Int"), int64_t{1} << 62, {1}, {1}), "runs past"},
      {View(Storage("0"), 0, {5}, {int64_t{1} << 62}), "runs past"},
      {View(Storage("0"), 0, {int64_t{1} << 40, int64_t{1} << 40}, {0, 0}),
       "overflows"},
      {View(Storage("0"), -1, {1}, {1}), "offset is malformed"},
      {View(Storage("0"), 0, {-1}, {1}), "shape is malformed"},
      {View(Storage("0"), 0, {1}, {}), "strides is malformed"},
      {View(Storage("9"), 0, {1}, {1}), "storage '9' is missing"},
      {View("N", 0, {1}, {1}), "reference to a storage is malformed"},
      {Quantized({"N", Float(1), Int(int64_t{1} << 40)}),
       "zero point is malformed"},
  };
  for (const auto& [value, message] : cases) {
    EXPECT_THAT(DecodeTensor(value), Fails(Reason::kDamagedFile, message));
  }
}

TEST(PytorchTest, SoundTensorsThatCannotBeHadKeepTheFile) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {View(Storage("0"), 0, {int64_t{1} << 40}, {0}),
       "repeat their storages for 1.0 TiB"},
      {View(Storage("0"), 0, {1}, {1}, Dict({{"conj", "\x88"}})),
       "the flag 'conj'"},
      {View(Storage("0"), 0, std::vector<int64_t>(65, 1),
            std::vector<int64_t>(65, 1)),
       "rank is above"},
      {Call("torch.nn.parameter", "Parameter"), "a way that is not known"},
  };
  for (const auto& [value, message] : cases) {
    EXPECT_THAT(DecodeTensor(value),
                Fails(Reason::kUnsupportedContent, message));
  }
}

TEST(PytorchTest, ALargeStorageIsStreamedAndNotHeld) {
  constexpr int64_t kSize = 65 * kMiB;
  std::string storage(kSize, '\0');
  storage.front() = 'a';
  storage.back() = 'z';
  const auto decode = [&](const std::string& value, Collected& sink) {
    MemorySource file{Bytes(ZipCheckpoint(value, {storage}))};
    sink.budget = 8 * kMiB;
    return Registry::Default().Decode({"m.pt", file.size(), "pytorch"}, file,
                                      sink);
  };
  Collected sink;
  ASSERT_THAT(decode(View(Storage("0"), 0, {2}, {kSize - 1}), sink), IsOk());
  EXPECT_THAT(sink.contents, ElementsAre("az"));
  Collected unused;
  EXPECT_THAT(decode(View(Storage("0"), 0, {3, 3}, {1, 1}), unused),
              Fails(Reason::kUnsupportedContent, "overlaps itself"));
  EXPECT_THAT(
      decode(List(std::vector(200, View(Storage("0"), 0, {2}, {kSize - 1}))),
             unused),
      Fails(Reason::kUnsupportedContent, "repeat their storages"));
}

TEST(PytorchTest, AStorageThatNoTensorUsesGetsANotice) {
  EXPECT_THAT(Must(DecodeTensor(ByteAt(0), {"a", "b"})).result.notice,
              HasSubstr("'1' (it is a storage that no named value uses)"));
}

TEST(PytorchTest, OnlyAnInflatedStorageIsHeldToItsChecksum) {
  std::vector<zip::TestMember> members = MembersOf(ByteAt(0));
  members[1].crc = 0;
  const InputFile file = {.path = "m.pt", .format = "pytorch"};
  EXPECT_THAT(DecodeFile(file, zip::ZipFile(members)), IsOk());
  EXPECT_THAT(
      DecodeFile(file, zip::ZipFile(members, {.deflated = true})),
      Fails(Reason::kDamagedFile, "member 'archive/data/0': its CRC-32"));
}

TEST(PytorchTest, TheOlderForm) {
  const std::string part =
      Storage("0", "Short", 3, "cpu", Tuple({Str("1"), Int(1), Int(2)}));
  const std::string state =
      Dict({{"a", View(Storage("0", "Short", 3, "cpu", "N"), 0, {3}, {1})},
            {"b", View(part, 1, {1}, {1})}});
  const std::string file = OlderCheckpoint(state, 3, "abcdef");
  const Collected got = Must(DecodeFile({.path = "any"}, file));
  EXPECT_THAT(got.contents, ElementsAre("abcdef", "ef"));
  EXPECT_THAT(got.offsets, ElementsAre(file.size() - 6, file.size() - 2));

  EXPECT_THAT(Must(DecodeFile({.path = "any"}, file + "xy")).result.notice,
              HasSubstr("the 2 bytes after"));
  EXPECT_THAT(DecodeFile({.path = "any"}, OlderCheckpoint(state, 2, "abcdef")),
              Fails(Reason::kDamagedFile,
                    "storage '0': it has 2 elements, but should have 3"));
  for (size_t size = 15; size < file.size(); ++size) {
    EXPECT_THAT(DecodeFile({.path = "any"}, file.substr(0, size)),
                Fails(Reason::kDamagedFile, "truncated"))
        << size;
  }
}

TEST(PytorchTest, RecognisesOnlyWhatTorchWrote) {
  const auto notice = [](const std::string& path, const std::string& bytes) {
    const DecodedFile result = Must(DecodeFile({.path = path}, bytes)).result;
    EXPECT_EQ(result.format, "");
    return result.notice;
  };
  EXPECT_EQ(notice("easy-install.pth", "./src\nimport sys\n"), "");
  EXPECT_EQ(notice("train.pt", "Bom dia.\n"), "");
  EXPECT_EQ(notice("vocab.bin", Pickled(Dict({}))), "");
  EXPECT_EQ(notice("other.bin", zip::ZipFile({{"a/b", "c"}})), "");
  EXPECT_THAT(notice("other.pt", zip::ZipFile({{"a/b", "c"}})),
              HasSubstr("no data.pkl"));
  EXPECT_THAT(notice("old.pth", std::string(257, 'x') + "ustar"),
              HasSubstr("PyTorch 0.1"));
  EXPECT_THAT(notice("text.pt", zip::ZipFile({{"a/data.pkl", "(dp0\n."}})),
              HasSubstr("protocol 2 to 5"));
  EXPECT_THAT(
      DecodeFile({.path = "m.bin"}, ZipCheckpoint(ByteAt(0)).substr(0, 200)),
      Fails(Reason::kDamagedFile, "truncated"));
}

TEST(PytorchTest, AnIndexJoinsShards) {
  const std::vector<DecodedSet> sets = Must(DecodeFolder({
      {"pytorch_model.bin.index.json",
       R"({"weight_map": {"a": "1.bin", "b": "2.bin"}})"},
      {"1.bin", ZipCheckpoint(Dict({{"a", ByteAt(0)}}))},
      {"2.bin", ZipCheckpoint(Dict({{"b", ByteAt(1)}}))},
  }));
  ASSERT_EQ(sets.size(), 1);
  EXPECT_THAT(sets[0].blobs.contents, ElementsAre("a", "b"));
}

}  // namespace
}  // namespace tensorkeep::pytorch
