#include "tensorkeep/serializers/zip/directory.h"
#include "tensorkeep/serializers/zip/member.h"
#include "tensorkeep/serializers/zip/writer.h"
#include "tests/serializers/harness.h"
#include "tests/serializers/zip/zip_file.h"

namespace tensorkeep::zip {
namespace {

// Every member, read and verified.
absl::StatusOr<Folder> Unzip(const std::string& file) {
  PiecewiseSource source(file);
  Collected sink;
  Heap heap(sink);
  TK_ASSIGN_OR_RETURN(const std::vector<Entry> entries,
                      ReadDirectory(source, heap));
  Folder folder;
  for (const Entry& entry : entries) {
    Member member(source, entry);
    TK_ASSIGN_OR_RETURN(folder[entry.name], member.ReadString(0, entry.size));
    TK_RETURN_IF_ERROR(member.Verify());
  }
  return folder;
}

TEST(ZipTest, TheChecksumIsTheStandardOne) {
  EXPECT_EQ(Crc32("123456789"), 0xcbf43926);
  EXPECT_EQ(Crc32({}, Crc32("6789", Crc32("12345"))), 0xcbf43926);
}

TEST(ZipTest, ReadsEveryForm) {
  const std::string large = Pattern(256 * kKiB);
  for (const TestForm& form : AllTestForms()) {
    const std::string file = ZipFile(
        {{"a/", ""}, {"a/b", large}, {"empty", ""}, {"c", "xyz"}}, form);
    EXPECT_TRUE(Must(Unzip(file)) ==
                (Folder{{"a/b", large}, {"empty", ""}, {"c", "xyz"}}));
    EXPECT_THAT(Must(Unzip(ZipFile({}, form))), testing::IsEmpty());
  }
}

TEST(ZipTest, ADeflatedMemberCanBeReadInAnyOrder) {
  const std::string content = Pattern(300'000);
  MemorySource source{Bytes(ZipFile({{"a", content}}, {.deflated = true}))};
  Collected sink;
  Heap heap(sink);
  const std::vector<Entry> entries = Must(ReadDirectory(source, heap));
  Member member(source, entries.at(0));
  for (const size_t offset : {299'990, 5, 131'070, 131'069}) {
    EXPECT_EQ(Must(member.ReadString(offset, 10)), content.substr(offset, 10));
  }
}

TEST(ZipTest, EveryTruncationIsDamage) {
  for (TestForm form : AllTestForms()) {
    form.comment.clear();
    const std::string file = ZipFile({{"a", "one"}, {"b", "two"}}, form);
    for (size_t size = 0; size < file.size(); ++size) {
      EXPECT_THAT(Unzip(file.substr(0, size)),
                  Fails(Reason::kDamagedFile, "truncated"));
    }
  }
}

TEST(ZipTest, NamesEachDefect) {
  const std::string stream = PlainDeflate("abc");
  const std::vector<std::pair<TestMember, std::string>> cases = {
      {{.name = "b", .content = "abc", .crc = 1}, "should be 00000001"},
      {{.name = "b", .content = "abd", .method = 8, .data = stream},
       "its CRC-32 is 352441c2"},
      {{.name = "b", .content = "ab", .method = 8, .data = stream},
       "more than its 2 bytes"},
      {{.name = "b", .content = "abcd", .method = 8, .data = stream},
       "less than its 4 bytes"},
      {{.name = "b",
        .content = "abc",
        .method = 8,
        .data = stream.substr(0, 6)},
       "does not inflate: truncated"},
      {{.name = "b", .content = "abc", .method = 8, .data = "\7"},
       "invalid block type"},
      {{.name = "b", .content = "abc", .size = 4}, "3 bytes cannot hold the 4"},
      {{.name = "b", .method = 8, .data = stream, .size = kGiB},
       "8 bytes cannot hold"},
      {{.name = "a", .content = "one", .offset = 0}, "overlaps another"},
      {{.name = "b", .offset = 35}, "there is no zip member at offset 35"},
      {{.name = "b", .offset = kGiB}, "truncated"},
  };
  for (const auto& [member, message] : cases) {
    EXPECT_THAT(Unzip(ZipFile({{"a", "one"}, member})),
                Fails(Reason::kDamagedFile, message));
  }
  std::string renamed = ZipFile({{"a", "one"}});
  renamed[30] = 'z';
  EXPECT_THAT(Unzip(renamed), Fails(Reason::kDamagedFile,
                                    "member 'a': its own header calls it 'z'"));
  std::string miscounted = ZipFile({{"a", "one"}});
  miscounted[miscounted.size() - 12] = 2;
  EXPECT_THAT(Unzip(miscounted),
              Fails(Reason::kDamagedFile, "lists 1 of 2 members"));
}

TEST(ZipTest, WhatItCannotOpenIsNotDamage) {
  EXPECT_THAT(Unzip(ZipFile({{.name = "a", .method = 12}})),
              Fails(Reason::kUnsupportedContent, "method 12"));
  EXPECT_THAT(Unzip(ZipFile({{.name = "a", .flags = 1}})),
              Fails(Reason::kUnsupportedContent, "encrypted"));
}

TEST(ZipTest, ArchivesInARowAreNotTakenForTheFirst) {
  for (TestForm form : AllTestForms()) {
    form.comment.clear();
    const std::string first = ZipFile({{"a", "one"}}, form);
    const std::string offset = "at offset " + std::to_string(first.size());
    // Of the same size, the last one's offsets fit the first.
    for (const char* content : {"two", "2", "twenty-two"}) {
      const std::string both = first + ZipFile({{"a", content}}, form);
      EXPECT_THAT(Unzip(both), Fails(Reason::kUnsupportedContent, offset));
      EXPECT_THAT(Unzip(both + first.substr(0, 40)),
                  Fails(Reason::kDamagedFile, "truncated"));
    }
  }
}

TEST(ZipTest, ABombIsRefusedBeforeAnyOfItIsInflated) {
  const auto read = [](uint64_t size) {
    const TestMember half = {.name = "a",
                             .method = 8,
                             .data = std::string(2 * kMiB, 'x'),
                             .size = size / 2};
    MemorySource source{Bytes(ZipFile({half, half}))};
    Collected sink;
    Heap heap(sink);
    return ReadDirectory(source, heap).status();
  };
  EXPECT_THAT(read(2 * kGiB), IsOk());
  EXPECT_THAT(read(3 * kGiB),
              Fails(Reason::kDamagedFile, "inflate to 3.0 GiB, as a zip bomb"));
}

TEST(ZipWriterTest, WhatItWritesReadsBack) {
  HeldBlobs blobs;
  blobs.Add(BlobSpec::ForBytes("a", "", 0), Pattern(2 * kMiB + 5));
  blobs.Add(BlobSpec::ForBytes("b", "", 0), "");
  for (const bool deflate : {false, true}) {
    Writer writer(blobs, deflate);
    ASSERT_THAT(writer.Add("größe", "head", 0), IsOk());
    ASSERT_THAT(writer.Add("empty", "", 1), IsOk());
    const Recipe recipe = std::move(writer).Finish();
    EXPECT_EQ(recipe.size() < kMiB, deflate);
    EXPECT_LT(recipe.MemoryBytes(), 4 * kKiB);
    const std::string file =
        Must(recipe.Open(blobs)->ReadString(0, recipe.size()));
    EXPECT_TRUE(Must(Unzip(file)) ==
                (Folder{{"größe", "head" + blobs.contents[0]}, {"empty", ""}}));
  }
}

TEST(ZipWriterTest, CountsPast65535Members) {
  HeldBlobs blobs;
  blobs.Add(BlobSpec::ForBytes("a", "", 0), "");
  Writer writer(blobs, /*deflate=*/false);
  for (int i = 0; i < 70'000; ++i) ASSERT_TRUE(writer.Add("a", "", 0).ok());
  const Recipe recipe = std::move(writer).Finish();
  const auto source = recipe.Open(blobs);
  EXPECT_EQ(Must(source->ReadString(recipe.size() - 22 - 20 - 24, 8)),
            Packed(uint64_t{70'000}));
  Collected sink;
  Heap heap(sink);
  EXPECT_EQ(Must(ReadDirectory(*source, heap)).size(), 70'000);
}

}  // namespace
}  // namespace tensorkeep::zip
