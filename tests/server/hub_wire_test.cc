// The parsers of what the Hub's clients send. Real clients test them in
// tests/hub; here are the inputs that no client sends.

#include <lz4frame.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "tensorkeep/base/record.h"
#include "tensorkeep/server/hub/wire/commit_request.h"
#include "tensorkeep/server/hub/wire/gitignore.h"
#include "tensorkeep/server/hub/wire/range.h"
#include "tensorkeep/server/hub/wire/xet_shard.h"
#include "tests/fuzz/seeds.h"
#include "tests/tensor/matchers.h"

namespace tensorkeep::hub {
namespace {

constexpr Reason kInvalid = Reason::kInvalidRequest;

// Of a file of 100 bytes.
std::string RangeIn100(std::string_view header) {
  KeepAsSeed("hub.range", header);
  const auto range = ParseRange(header, 100);
  if (!range.ok()) return "none";
  const FileRange found = range->value_or(FileRange{0, 100});
  return fmt::format("{}+{}", found.offset, found.size);
}

TEST(RangeTest, IsCutBackToTheFile) {
  EXPECT_EQ(RangeIn100("bytes=0-0"), "0+1");
  EXPECT_EQ(RangeIn100("Bytes= 10-19 "), "10+10");
  EXPECT_EQ(RangeIn100("bytes=90-"), "90+10");
  EXPECT_EQ(RangeIn100("bytes=99-100"), "99+1");
  EXPECT_EQ(RangeIn100("bytes=1-99999999999999999999999"), "1+99");
  EXPECT_EQ(RangeIn100("bytes=-7"), "93+7");
  EXPECT_EQ(RangeIn100("bytes=-700"), "0+100");
}

TEST(RangeTest, IsIgnoredIfMalformed) {
  for (const char* header : {"", "bytes=", "bytes=-", "bytes=5-4", "bytes=a-9",
                             "bytes=+1-2", "rows=1-2", "bytes=1-2,4-5"}) {
    EXPECT_EQ(RangeIn100(header), "0+100") << header;
  }
}

TEST(RangeTest, MustHoldAByte) {
  for (const char* header :
       {"bytes=100-", "bytes=-0", "bytes=99999999999999999999999-"}) {
    EXPECT_EQ(RangeIn100(header), "none") << header;
  }
  EXPECT_THAT(ParseRange("bytes=0-", 0),
              Fails(Reason::kInvalidSlice, "0 bytes"));
}

bool Ignored(const std::string& rules, const std::string& path) {
  KeepAsSeed("hub.gitignore", path + '\n' + rules);
  return Gitignore(rules).Ignores(path);
}

TEST(GitignoreTest, MatchesAsGitDoes) {
  EXPECT_TRUE(Ignored("*.log", "a/b/run.log"));
  EXPECT_FALSE(Ignored("/*.log", "a/run.log"));
  EXPECT_TRUE(Ignored("runs/", "a/runs/x"));
  EXPECT_FALSE(Ignored("runs/", "runs"));
  EXPECT_TRUE(Ignored("a/**/z", "a/z"));
  EXPECT_TRUE(Ignored("a/**/z", "a/b/c/z"));
  EXPECT_FALSE(Ignored("a/**", "a"));
  EXPECT_FALSE(Ignored("*.log\n!keep.log", "keep.log"));
  EXPECT_TRUE(Ignored("runs/\n!runs/keep", "runs/keep"));
  EXPECT_FALSE(Ignored("#x\n\n/\n!", "#x"));
}

TEST(GitignoreTest, MayComeFromAnyEditor) {
  const std::string rules = "\xEF\xBB\xBF*.log  \r\n*.tmp\r\n";
  EXPECT_TRUE(Ignored(rules, "a.log"));
  EXPECT_TRUE(Ignored(rules, "a.tmp"));
}

constexpr std::string_view kHeaderLine =
    R"({"key":"header","value":{"summary":"Hi","parentCommit":"ABCDE"}})"
    "\n";

// Gives the parser `step` bytes at a time.
absl::StatusOr<CommitRequest> ParseCommit(std::string_view body,
                                          size_t step = kMiB) {
  KeepAsSeed("hub.commit", body);
  CommitParser parser([](uint64_t) { return absl::OkStatus(); });
  for (size_t at = 0; at < body.size(); at += step)
    TK_RETURN_IF_ERROR(parser.Add(body.substr(at, step)));
  return parser.Finish();
}

std::string CommitWith(std::string_view key, std::string_view fields) {
  return fmt::format(R"({}{{"key":"{}","value":{{{}}}}})", kHeaderLine, key,
                     fields);
}

TEST(CommitParserTest, ReadsEachKindOfChangeHoweverItIsCut) {
  using enum FileChange::Kind;
  const std::string oid(64, 'a');
  const std::string body =
      CommitWith("file", R"("path":"a","encoding":"base64","content":"AGI=")") +
      "\r\n\n" + R"({"key":"lfsFile","value":{"path":"b","size":3,"oid":")" +
      oid + R"("}}
{"key":"deletedFile","value":{"path":"c"}}
{"key":"deletedFolder","value":{"path":"d/"}})";
  for (const size_t step : {1, 7, 1000}) {
    const CommitRequest commit = Must(ParseCommit(body, step));
    EXPECT_EQ(commit.summary, "Hi");
    EXPECT_EQ(commit.parent, "abcde");
    ASSERT_EQ(commit.changes.size(), 4);
    EXPECT_EQ(commit.changes[0].content.view(), std::string_view("\0b", 2));
    EXPECT_EQ(ToHex(commit.changes[1].sha256.bytes()), oid);
    EXPECT_EQ(commit.changes[1].size, 3);
    EXPECT_EQ(commit.changes[2].kind, kDeleteFile);
    EXPECT_EQ(commit.changes[3].kind, kDeleteFolder);
    EXPECT_EQ(commit.changes[3].path, "d");
  }
}

TEST(CommitParserTest, NamesTheLineAndTheCause) {
  const std::map<std::string, std::string> causes = {
      {"", "is empty"},
      {R"({"key":"deletedFile","value":{"path":"a"}})", "line 1"},
      {CommitWith("header", ""), "line 2 of the commit: only the first"},
      {CommitWith("rename", ""), "'rename' is unknown"},
      {CommitWith("file", R"("path":7)"), "path"},
      {CommitWith("file", R"("encoding":"base64","content":"!")"), "base64"},
      {CommitWith("lfsFile", R"("path":"a","oid":"ab")"), "not a SHA-256"},
      {R"({"key":"header","value":{"parentCommit":"main"}})", "commit id"},
  };
  for (const auto& [body, cause] : causes)
    EXPECT_THAT(ParseCommit(body), Fails(kInvalid, cause)) << body;
  EXPECT_THAT(ParseCommit(CommitWith("deletedFile", R"("path":"../a")")),
              Fails(Reason::kInvalidName, "line 2"));
  EXPECT_THAT(ParseCommit(std::string(kMaxCommitLineBytes + 1, ' ')),
              Fails(Reason::kLimitExceeded, "by Xet or LFS"));
}

std::string LittleEndian(uint64_t value, size_t bytes) {
  RecordWriter out;
  out.Fixed(value);
  return out.bytes().substr(0, bytes);
}

std::string XetChunk(char scheme, const std::string& stored, size_t size) {
  return '\0' + LittleEndian(stored.size(), 3) + scheme +
         LittleEndian(size, 3) + stored;
}

std::string Lz4(std::string_view plain) {
  std::string frame(LZ4F_compressFrameBound(plain.size(), nullptr), '\0');
  frame.resize(LZ4F_compressFrame(frame.data(), frame.size(), plain.data(),
                                  plain.size(), nullptr));
  return frame;
}

// "plain", "packed" and "0123456789", each in another scheme.
std::string ThreeChunks() {
  return XetChunk(0, "plain", 5) + XetChunk(1, Lz4("packed"), 6) +
         XetChunk(2, Lz4("0481592637"), 10);
}

absl::StatusOr<std::unique_ptr<XorbReader>> Scanned(std::string xorb,
                                                    size_t step = kMiB) {
  KeepAsSeed("hub.xorb", xorb);
  XorbScanner scanner;
  for (size_t at = 0; at < xorb.size(); at += step)
    TK_RETURN_IF_ERROR(scanner.Add(xorb.substr(at, step)));
  TK_ASSIGN_OR_RETURN(const std::string index, scanner.Finish());
  return XorbReader::Open(
      std::make_unique<MemorySource>(Bytes(std::move(xorb))), index);
}

absl::StatusOr<std::string> ReadXorb(std::string xorb, size_t step = kMiB) {
  TK_ASSIGN_OR_RETURN(const auto reader, Scanned(std::move(xorb), step));
  return reader->ReadString(0, reader->size());
}

TEST(XorbTest, ReadsEachSchemeHoweverItIsCut) {
  for (const size_t step : {1, 3, 1000}) {
    for (const char* footer : {"", "XETBLOB\1 and a table"}) {
      EXPECT_EQ(Must(ReadXorb(ThreeChunks() + footer, step)),
                "plainpacked0123456789");
    }
  }
}

TEST(XorbTest, RefusesWhatNoClientWrites) {
  const std::string good = XetChunk(0, "a", 1);
  const std::map<std::string, std::string> causes = {
      {"", "empty"},
      {good + good.substr(0, 4), "cut short"},
      {good + good.substr(0, 8), "cut short"},
      {good + XetChunk(3, "a", 1), "chunk 1 of a xorb has an unknown"},
      {XetChunk(0, "a", 2), "impossible size"},
      {XetChunk(1, Lz4("a"), kMiB), "impossible size"},
      {XetChunk(1, "no frame", 8), "damaged"},
      {XetChunk(1, Lz4("abc"), 2), "damaged"},
      {XetChunk(1, Lz4("abc"), 4), "damaged"},
  };
  for (const auto& [xorb, cause] : causes)
    EXPECT_THAT(ReadXorb(xorb), Fails(kInvalid, cause));

  std::string many;
  for (size_t i = 0; i <= kMaxXorbChunks; ++i) many += good;
  EXPECT_THAT(ReadXorb(many), Fails(Reason::kLimitExceeded, "8192 chunks"));
}

struct ChunkRun {
  uint32_t first = 0;
  uint32_t end = 0;
  uint32_t size = 0;
};

// Its bytes count up from 0, so their order shows.
std::string CountingHash() {
  std::string hash;
  for (char byte = 0; byte < 32; ++byte) hash += byte;
  return hash;
}
constexpr std::string_view kCountingHex =
    "07060504030201000f0e0d0c0b0a090817161514131211101f1e1d1c1b1a1918";

// A shard of one file, with its proofs and its SHA-256.
std::string ShardOf(const std::vector<ChunkRun>& runs) {
  std::string shard = "HFRepoMetaData";
  shard.resize(32);
  shard += LittleEndian(2, 8) + LittleEndian(0, 8);
  shard += CountingHash() + LittleEndian(3U << 30, 4) +
           LittleEndian(runs.size(), 4) + LittleEndian(0, 8);
  for (const ChunkRun& run : runs) {
    shard += CountingHash() + LittleEndian(0, 4) + LittleEndian(run.size, 4) +
             LittleEndian(run.first, 4) + LittleEndian(run.end, 4);
  }
  shard += std::string(48 * runs.size(), 'p');
  shard += CountingHash() + std::string(16, '\0');
  return shard + std::string(32, '\xff');
}

absl::StatusOr<std::string> ReadOnlyFile(const std::string& shard) {
  KeepAsSeed("hub.shard", shard);
  TK_ASSIGN_OR_RETURN(const std::vector<XetFile> files, ParseXetShard(shard));
  EXPECT_EQ(files.size(), 1);
  EXPECT_EQ(ToHex(files.at(0).sha256.bytes()), kCountingHex);
  const OpenXorb open = [](const std::string& hash) {
    EXPECT_EQ(hash, kCountingHex);
    return Scanned(ThreeChunks());
  };
  TK_ASSIGN_OR_RETURN(const auto file,
                      OpenXetFile(std::string(files[0].terms), open));
  return file->ReadString(0, file->size());
}

TEST(XetShardTest, MakesAFileOfRunsOfChunks) {
  EXPECT_EQ(Must(ReadOnlyFile(ShardOf({{2, 3, 10}, {0, 2, 11}, {0, 1, 5}}))),
            "0123456789plainpackedplain");
  EXPECT_EQ(Must(ReadOnlyFile(ShardOf({}))), "");
}

TEST(XetShardTest, MustAgreeWithItsXorbs) {
  EXPECT_THAT(ReadOnlyFile(ShardOf({{0, 4, 21}})), Fails(kInvalid, "has 3"));
  EXPECT_THAT(ReadOnlyFile(ShardOf({{1, 1, 1}})), Fails(kInvalid, "1 to 1"));
  EXPECT_THAT(ReadOnlyFile(ShardOf({{0, 1, 4}})), Fails(kInvalid, "have 5"));
}

TEST(XetShardTest, IsRefusedIfCutAnywhere) {
  const std::string shard = ShardOf({{0, 1, 5}});
  for (size_t size = 0; size < shard.size(); ++size)
    EXPECT_THAT(ParseXetShard(shard.substr(0, size)), Fails(kInvalid, "shard"));
}

}  // namespace
}  // namespace tensorkeep::hub
