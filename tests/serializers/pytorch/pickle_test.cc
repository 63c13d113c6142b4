#include "tensorkeep/serializers/heap.h"

#include "tests/serializers/harness.h"
#include "tests/serializers/pytorch/checkpoints.h"

namespace tensorkeep::pytorch {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using std::string_literals::operator""s;

absl::StatusOr<Collected> DecodeState(const std::string& value,
                                      uint64_t budget = UINT64_MAX) {
  return DecodeFile({.path = "m.pt", .format = "pytorch"}, ZipCheckpoint(value),
                    {}, budget);
}

// The metadata entry that these opcodes give.
std::string EntryOf(const std::string& value) {
  const Metadata metadata =
      Must(DecodeState(Dict({{"w", ByteAt(0)}, {"x", value}}))).metadata;
  return metadata.contains("x") ? metadata.at("x") : "absent";
}

std::vector<std::string> NamesOf(const std::string& value) {
  std::vector<std::string> names;
  for (const BlobSpec& spec : Must(DecodeState(value)).specs)
    names.push_back(spec.name);
  return names;
}

TEST(PickleTest, PlainValuesAreSpelledAsPythonDoes) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"K\xff", "255"},
      {"M\x00\x01"s, "256"},
      {"J\xfe\xff\xff\xff", "-2"},
      {"I-5000000000\n", "-5000000000"},
      {"\x8a\x00"s, "0"},
      {"\x8a\x01\x80", "-128"},
      {"\x8b\x02\0\0\0\xff\x00"s, "255"},
      {"\x8a\x09" + std::string(8, '\xff') + '\0', "18446744073709551615"},
      {Float(3), "3.0"},
      {Float(1e-5), "1e-05"},
      {"\x88", "True"},
      {"U\x02hi", "hi"},
      {"\x8c\x02\xc3\xa9", "é"},
      {"\x8d\x01\0\0\0\0\0\0\0x"s, "x"},
      {"\x95--------K\x01\x94"
       "0h\x00"s,
       "1"},
      {"K\x01r\xff\xff\xff\xff"
       "2\x86",
       "(1, 1)"},
      {"K\x01(NN1\x85", "(1,)"},
      {List({Float(0.9), "\x89"}), "[0.9, False]"},
      {Call("torch", "Size", {Ints({2, 3})}), "(2, 3)"},
      {Str("torch") + Str("bfloat16") + "\x93", "torch.bfloat16"},
  };
  for (const auto& [opcodes, text] : cases) EXPECT_EQ(EntryOf(opcodes), text);
}

TEST(PickleTest, OtherPlainValuesAreLeftInTheFile) {
  for (const std::string& opcodes :
       {"N"s, "C\x01x"s, "\x96\x01\0\0\0\0\0\0\0x"s, "\x8f(K\x01\x90"s,
        "(K\x01\x91"s, "\x8a\x0a" + std::string(10, 'x'), Str("\xff"),
        Str(std::string(5000, 'x')), Str(std::string(100'000, 'x')),
        List(std::vector(65, Int(1))), Call("__builtin__", "set", {List({})}),
        Call("torch", "device", {Str("cpu")})}) {
    EXPECT_EQ(EntryOf(opcodes), "absent");
  }
}

TEST(PickleTest, ShallowMetadataComesBeforeALongHistory) {
  const std::string history =
      List(std::vector(9000, Dict({{"loss", Float(0.5)}})));
  const Metadata metadata =
      Must(DecodeState(
               Dict({{"log", history}, {"epoch", Int(3)}, {"w", ByteAt(0)}})))
          .metadata;
  EXPECT_EQ(metadata.at("epoch"), "3");
  EXPECT_EQ(metadata.at("log.0.loss"), "0.5");
  EXPECT_FALSE(metadata.contains("log.8999.loss"));
}

TEST(PickleTest, ContainersGiveDottedNames) {
  const std::string ordered = Call("collections", "OrderedDict");
  const std::string attributes =
      Dict({{"_metadata", Dict({{"version", Int(1)}})}}) + "b";
  const std::string state = Dict({
      {"model", Dict({{"fc.weight", ByteAt(0)}}, ordered) + attributes},
      {"list", List({"N", Tuple({ByteAt(1)})})},
      {"keys", "}" + Int(7) + ByteAt(2) + "s" + Ints({1, 2}) + ByteAt(2) + "s"},
      {"python2", Call("collections", "OrderedDict",
                       {List({List({Str("k"), ByteAt(3)})})})},
      {"default", Dict({{"k", ByteAt(4)}}, Call("collections", "defaultdict",
                                                {Global("builtins", "dict")}))},
      {"milestones",
       Call("collections", "Counter", {"}" + Int(30) + Int(1) + "s"})},
  });
  EXPECT_THAT(NamesOf(state),
              ElementsAre("model.fc.weight", "list.1.0", "keys.7",
                          "keys.(1, 2)", "python2.k", "default.k"));
  EXPECT_THAT(Must(DecodeState(state)).metadata,
              ElementsAre(Pair("milestones.30", "1")));
  EXPECT_THAT(NamesOf(ByteAt(0)), ElementsAre("m"));
  EXPECT_THAT(NamesOf(List({ByteAt(0)})), ElementsAre("0"));
}

TEST(PickleTest, TheShallowestRivalKeepsAName) {
  EXPECT_THAT(NamesOf(Dict({{"a", Dict({{"b", ByteAt(0)}})},
                            {"a.b", ByteAt(1)},
                            {"a.b~2", ByteAt(2)}})),
              ElementsAre("a.b~3", "a.b", "a.b~2"));
}

TEST(PickleTest, AFileIsKeptIfNothingInItCanBeATensor) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {Storage("0"), "a bare storage"},
      {"\x82\x01", "from outside the file"},
      {Dict({{"epoch", Int(1)}}), "a storage that no named value uses"},
      {Dict({{std::string(3000, 'k'), ByteAt(0)}}), "blob name"},
  };
  for (const auto& [opcodes, message] : cases) {
    EXPECT_THAT(DecodeState(opcodes),
                Fails(Reason::kUnsupportedContent, message));
    const Collected kept =
        Must(DecodeFile({.path = "m.bin"}, ZipCheckpoint(opcodes)));
    EXPECT_EQ(kept.result.format, "");
    EXPECT_THAT(kept.result.notice, HasSubstr(message));
  }
}

TEST(PickleTest, NamesEachDefect) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "too few values on the stack at offset 2"},
      {"N(\x85", "too few values"},
      {"Nt", "no mark"},
      {"h\x05", "a reference to nothing"},
      {"\xf0", "unknown opcode 0xf0"},
      {"}(Nu", "a key without a value"},
      {")Na", "a value that takes none"},
      {"NNR", "the wrong type"},
      {"I1x\n", "a bad integer"},
      {"c" + std::string(2000, 'x'), "a line that does not end"},
      {"\x8d" + std::string(8, '\xff'), "truncated"},
      {"X\xff\0\0\0"s, "truncated"},
  };
  for (const auto& [opcodes, message] : cases) {
    EXPECT_THAT(DecodeState(opcodes), Fails(Reason::kDamagedFile, message));
  }
}

TEST(PickleTest, NestingCyclesAndRepetitionAreBounded) {
  EXPECT_THAT(DecodeState(ByteAt(0) + std::string(100, '\x85')), IsOk());
  for (const size_t depth : {101, 100'000}) {
    EXPECT_THAT(DecodeState(ByteAt(0) + std::string(depth, '\x85')),
                Fails(Reason::kDamagedFile, "more than 100 deep"));
  }
  EXPECT_THAT(DecodeState("]2a"),
              Fails(Reason::kDamagedFile, "contains itself"));
  std::string doubled = ByteAt(0);
  for (int i = 0; i < 60; ++i) doubled += "2\x86";
  EXPECT_THAT(DecodeState(doubled, 8 * kMiB),
              Fails(Reason::kDamagedFile, "pickle bomb"));
  const std::string row = "(N" + std::string(20'000, '2') + "\x91";
  EXPECT_THAT(DecodeState("(" + row + std::string(20'000, '2') + "t"),
              Fails(Reason::kDamagedFile, "pickle bomb"));
}

TEST(PickleTest, ReservesMemoryAsItGrows) {
  EXPECT_THAT(DecodeState(std::string(100'000, 'N'), 4 * kMiB),
              Fails(Reason::kOverloaded, "over budget"));
  Collected sink;
  Heap heap(sink);
  EXPECT_THAT(heap.Take(512 * kMiB), IsOk());
  EXPECT_THAT(heap.Take(1),
              Fails(Reason::kUnsupportedContent, "more than 512.0 MiB"));
}

}  // namespace
}  // namespace tensorkeep::pytorch
