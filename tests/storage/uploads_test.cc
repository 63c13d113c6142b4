// The life of an upload: declaring, resuming, leases, abort, citing, commit.

#include "tensorkeep/storage/ingest/version_builder.h"
#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

class UploadsTest : public StoreTest {
 protected:
  absl::StatusOr<v1::GetUploadResponse> Get(const std::string& id,
                                            const std::string& token = "") {
    return GetUpload(
        store(),
        Message(fmt::format("upload_id: '{}' page_token: '{}'", id, token)));
  }

  absl::Status Extend(const std::string& id, const std::string& parts) {
    return ExtendUpload(store(), Message("upload_id: '" + id + "' " + parts));
  }

  absl::Status Abort(const std::string& id) {
    return AbortUpload(store(), Message("upload_id: '" + id + "'")).status();
  }

  absl::Status Cite(const std::string& id, uint64_t offset,
                    std::string_view chunk) {
    v1::Piece piece = Message("blob: 'b'");
    piece.set_offset(offset);
    piece.set_chunk_sha256(std::string(Digest::Of(chunk).bytes()));
    TK_ASSIGN_OR_RETURN(const auto writer, Writer(id));
    TK_RETURN_IF_ERROR(writer->Write(piece, {}));
    return writer->Finish();
  }
};

TEST_F(UploadsTest, ResumesFromWhatIsDurableAfterARestart) {
  const std::string data = Noise(3 * kMiB, 1);
  const std::string id = Must(BeginBlob("m", data.size()));
  ASSERT_OK(Send(id, "blob: 'b'", 100, data.substr(100, kMiB)));
  // A stream that is cut promises nothing.
  ASSERT_OK(WritePiece(*Must(Writer(id)), "blob: 'b'", 0, data));
  ASSERT_OK(Reopen());
  ASSERT_OK(CollectFully());
  EXPECT_THAT(Commit(id), Fails(Reason::kUploadIncomplete, "bytes 0 to 100"));
  EXPECT_EQ(NumberOf("m"), 0);

  const v1::GetUploadResponse state = Must(Get(id));
  EXPECT_EQ(state.upload().durable_size(), kMiB);
  ASSERT_EQ(state.missing_size(), 2);
  for (const v1::MissingRange& range : state.missing()) {
    ASSERT_OK(Send(id, "blob: 'b'", range.offset(),
                   data.substr(range.offset(), range.size())));
  }
  ASSERT_OK(Commit(id));
  EXPECT_THAT(Read("m"), Gives(data));
  EXPECT_EQ(Stats().stored_size(), data.size());
}

TEST_F(UploadsTest, PagesThroughMissingRanges) {
  const std::string id = Must(BeginBlob("m", 2400));
  ASSERT_OK(Extend(id, "files { path: 'f' size: 7 }"));
  const auto writer = Must(Writer(id));
  for (int at = 0; at < 2400; at += 2) {
    ASSERT_OK(WritePiece(*writer, "blob: 'b'", at, "x"));
  }
  ASSERT_OK(writer->Finish());
  const auto first = Must(Get(id));
  const auto last = Must(Get(id, first.next_page_token()));
  EXPECT_EQ(first.missing_size(), 1000);
  ASSERT_EQ(last.missing_size(), 201);
  EXPECT_EQ(last.missing(0).offset(), 2001);
  EXPECT_EQ(last.missing(200).file(), "f");
  EXPECT_EQ(last.upload().durable_size(), 1200);
  EXPECT_THAT(Get(id, "1.2"), Fails(Reason::kInvalidRequest, "page token"));
}

TEST_F(UploadsTest, DeclaresAllOfAMessageOrNone) {
  const std::string id = Must(Begin("ref: 'm' files { path: 'a/b' size: 1 }"));
  EXPECT_OK(Extend(id, "files { path: 'a/b' size: 1 }"));
  EXPECT_THAT(Extend(id, "files { path: 'c' size: 5 } files { path: 'a/b' }"),
              Fails(Reason::kInvalidRequest, "declared twice"));
  for (const std::string path : {"a", "a/b/c", "../x", "/x"}) {
    EXPECT_THAT(Extend(id, "files { path: '" + path + "' }"),
                Fails(Reason::kInvalidName, path));
  }
  EXPECT_THAT(Extend(id, "files { path: 'c' size: 18446744073709551615 }"),
              Fails(Reason::kLimitExceeded, "'c'"));
  EXPECT_EQ(Must(Get(id)).upload().size(), 1);
  EXPECT_THAT(Commit(Must(Begin("ref: 'm'"))),
              Fails(Reason::kInvalidRequest, "at least one"));
}

TEST_F(UploadsTest, ARefusedPieceSparesTheOthers) {
  const std::string id = Must(BeginBlob("m", 4));
  const auto writer = Must(Writer(id));
  ASSERT_OK(WritePiece(*writer, "blob: 'b'", 0, "ab"));
  EXPECT_THAT(WritePiece(*writer, "blob: 'b' xxh3: 1", 2, "xx"),
              Fails(Reason::kChecksumMismatch, "blob 'b'"));
  for (const uint64_t offset : {uint64_t{3}, ~uint64_t{0}}) {
    EXPECT_THAT(WritePiece(*writer, "blob: 'b'", offset, "xx"),
                Fails(Reason::kInvalidRequest, "has 4 bytes"));
  }
  EXPECT_THAT(WritePiece(*writer, "file: 'b'", 0, "x"),
              Fails(Reason::kInvalidRequest, "did not declare"));
  EXPECT_THAT(WritePiece(*writer, "", 0, "x"),
              Fails(Reason::kInvalidRequest, "must name"));
  ASSERT_OK(WritePiece(*writer, "blob: 'b'", 2, "cd"));
  ASSERT_OK(writer->Finish());
  ASSERT_OK(Commit(id));
  EXPECT_THAT(Read("m"), Gives("abcd"));
}

TEST_F(UploadsTest, RefusesOverlapsThatDisagree) {
  for (const auto& [offset, bytes] :
       {std::pair(0, "abcdeX"), std::pair(2, "cX"), std::pair(5, "X")}) {
    const std::string id = Must(BeginBlob("m", 6));
    ASSERT_OK(Send(id, "blob: 'b'", 0, "abcdef"));
    ASSERT_OK(Send(id, "blob: 'b'", 1, "b"));
    ASSERT_OK(Send(id, "blob: 'b'", offset, bytes));
    EXPECT_THAT(Commit(id), Fails(Reason::kConflictingWrites, "blob 'b'"));
  }
}

TEST_F(UploadsTest, ChecksTheLengthsOfStrings) {
  const std::string id =
      Must(Begin("ref: 'm' blobs { spec { name: 's' dtype: 'string' shape: 2 "
                 "size: 5 } }"));
  ASSERT_OK(Send(id, "blob: 's'", 0, "\x01\x03xyz"));
  EXPECT_THAT(Commit(id), Fails(Reason::kInvalidTensor, "'s'"));
}

TEST_F(UploadsTest, WritingRenewsTheLease) {
  const std::string id = Must(BeginBlob("m", 2 * kPacked));
  clock.Advance(options.upload_lease - absl::Seconds(1));
  ASSERT_OK(Send(id, "blob: 'b'", 0, Noise(kPacked, 1)));
  clock.Advance(options.upload_lease - absl::Seconds(1));
  EXPECT_EQ(Must(Collect(store(), {})).expired_upload_count(), 0);
  EXPECT_EQ(
      Must(ListUploads(store(), {}, Scope::All())).uploads(0).durable_size(),
      kPacked);

  clock.Advance(absl::Seconds(1));
  EXPECT_THAT(Writer(id), Fails(Reason::kUploadNotFound, id));
  EXPECT_EQ(Must(ListUploads(store(), {}, Scope::All())).uploads_size(), 0);
  ASSERT_OK(CollectFully());
  EXPECT_THAT(PackPaths(), IsEmpty());
}

TEST_F(UploadsTest, AbortStopsItsWritersAndFreesItsChunks) {
  const std::string id = Must(BeginBlob("m", 2 * kMiB));
  ASSERT_OK(Send(id, "blob: 'b'", 0, Noise(kMiB, 1)));
  auto writer = Must(Writer(id));
  ASSERT_OK(WritePiece(*writer, "blob: 'b'", kMiB, Noise(kMiB, 2)));
  EXPECT_OK(Abort(id));
  EXPECT_OK(Abort(id));
  EXPECT_THAT(writer->Finish(), Fails(Reason::kUploadNotFound, id));
  writer.reset();
  EXPECT_THAT(Commit(id), Fails(Reason::kUploadNotFound, id));
  ASSERT_OK(CollectFully());
  EXPECT_THAT(PackPaths(), IsEmpty());
}

TEST_F(UploadsTest, ACommittedUploadIsClosedAndItsVersionOutlivesIt) {
  const std::string id = Must(BeginBlob("m:prod", 1));
  ASSERT_OK(Send(id, "blob: 'b'", 0, "a"));
  const auto late = Must(Writer(id));
  ASSERT_OK(WritePiece(*late, "blob: 'b'", 0, "z"));
  InParallel(4, [&](int) {
    const auto version = Commit(id);
    EXPECT_TRUE(version.ok() ||
                ReasonOf(version.status()) == Reason::kUploadClosed)
        << version.status();
  });
  EXPECT_EQ(Must(Commit(id)).number(), 1);
  EXPECT_EQ(Must(Get(id)).upload().state(), v1::UPLOAD_STATE_COMMITTED);
  EXPECT_THAT(late->Finish(), Fails(Reason::kUploadClosed, id));
  EXPECT_THAT(Abort(id), Fails(Reason::kUploadClosed, id));
  EXPECT_THAT(Extend(id, ""), Fails(Reason::kUploadClosed, id));

  clock.Advance(2 * options.upload_lease);
  ASSERT_OK(CollectFully());
  EXPECT_EQ(Sql("SELECT count(*) FROM uploads"), 0);
  EXPECT_THAT(Read("m:prod"), Gives("a"));
}

TEST_F(UploadsTest, ACommitNoticesAnotherThatOvertookIt) {
  // The rig's own look-up is the first step.
  for (int moment = 2; moment <= 5; ++moment) {
    const std::string id = Must(BeginBlob("m", 1));
    ASSERT_OK(Send(id, "blob: 'b'", 0, "a"));
    hooks.step = [&, steps = 0](Step, const std::string&) mutable {
      if (++steps == moment) {
        EXPECT_OK(Commit(id).status());
      }
      return absl::OkStatus();
    };
    EXPECT_THAT(Commit(id), Fails(Reason::kUploadClosed, id)) << moment;
    hooks = {};
  }
  EXPECT_EQ(NumberOf("m"), 4);
}

TEST_F(UploadsTest, ACommitNoticesAnExtensionOrAbortUnderIt) {
  const std::string id = Must(Begin("ref: 'm' files { path: 'a' }"));
  Before(Step::kWrite, [&] { EXPECT_OK(Extend(id, "files { path: 'b' }")); });
  EXPECT_THAT(Commit(id), Fails(Reason::kInterrupted, "extended"));
  Before(Step::kWrite, [&] { EXPECT_OK(Abort(id)); });
  EXPECT_THAT(Commit(id), Fails(Reason::kUploadNotFound, id));
  EXPECT_EQ(NumberOf("m"), 0);
}

TEST_F(UploadsTest, TheCollectorFinishesTidyingALargeUpload) {
  constexpr int kBlobs = 4500;
  v1::BeginUploadRequest request = Message("ref: 'm'");
  for (int i = 0; i < kBlobs; ++i) {
    *request.add_blobs() = Message(
        fmt::format("spec {{ name: '{}' kind: BLOB_KIND_BYTES size: 10 }}", i));
  }
  const std::string id = Must(BeginUpload(store(), request)).upload_id();
  // Each blob comes in halves, whose chunks the version does not need.
  for (const int half : {0, 1}) {
    const auto writer = Must(Writer(id));
    for (int i = 0; i < kBlobs; ++i) {
      ASSERT_OK(WritePiece(*writer, fmt::format("blob: '{}'", i), 5 * half,
                           fmt::format("{}{:04}", half, i)));
    }
    ASSERT_OK(writer->Finish());
  }
  hooks.step = [](Step step, const std::string&) {
    return step == Step::kWriteLazily ? MakeError(Reason::kIoError, "crash")
                                      : absl::OkStatus();
  };
  ASSERT_OK(Commit(id));
  hooks = {};
  EXPECT_GT(Stats().chunk_count(), kBlobs);
  EXPECT_GT(Sql("SELECT count(*) FROM pieces"), 0);

  clock.Advance(2 * options.upload_lease);
  ASSERT_OK(Collect(store(), {}));
  EXPECT_EQ(Stats().chunk_count(), kBlobs);
  EXPECT_EQ(Sql("SELECT count(*) FROM uploads"), 0);
  EXPECT_THAT(Read("m", "7"), Gives("0000710007"));
}

TEST_F(UploadsTest, AKeyBeginsOneUpload) {
  const std::string request = "ref: 'm' idempotency_key: 'key'";
  EXPECT_EQ(Must(Begin(request)), Must(Begin(request)));
  EXPECT_THAT(Begin(request + " files { path: 'a' }"),
              Fails(Reason::kKeyReused, "'key'"));
}

TEST_F(UploadsTest, CitesChunksOfItsOwnNamespaceOnly) {
  const std::string chunk = Noise(kMiB, 1);
  ASSERT_OK(Put("team/old", chunk));
  EXPECT_THAT(Cite(Must(BeginBlob("other/m", kMiB)), 0, chunk),
              Fails(Reason::kChunkNotFound, "send its bytes"));

  // The second copy lies across a cut.
  const std::string id = Must(BeginBlob("team/m", 2 * kMiB + 1));
  EXPECT_THAT(Cite(id, kMiB + 2, chunk),
              Fails(Reason::kInvalidRequest, "cited"));
  ASSERT_OK(Cite(id, 0, chunk));
  ASSERT_OK(Cite(id, kMiB + 1, chunk));
  ASSERT_OK(Send(id, "blob: 'b'", kMiB, "-"));
  ASSERT_OK(Purge("team/old@1"));
  ASSERT_OK(CollectFully());
  ASSERT_OK(Commit(id));
  EXPECT_THAT(Read("team/m"), Gives(chunk + "-" + chunk));
}

TEST_F(UploadsTest, KeepsAFileWhoseBlobsWereConvertedOrShareBytes) {
  const std::string id = Must(Begin("ref: 'm' files { path: 'd/f' size: 8 }"));
  ASSERT_OK(Send(id, "file: 'd/f'", 0, "01234567"));
  VersionBuilder builder(store(), Must(LookUpUpload(store(), id)),
                         [] { return absl::OkStatus(); });
  ASSERT_OK(builder.Load());
  builder.BeginFile();
  const std::string converted = Noise(kMiB + 1, 1);
  MemorySource source{Bytes(converted)};
  ASSERT_OK(
      builder.AddConverted(BlobSpec::ForBytes("c", "", kMiB + 1), source));
  ASSERT_OK(builder.AddInPlace(BlobSpec::ForBytes("y", "", 4), 0,
                               std::array{FileRange{3, 4}}));
  ASSERT_OK(builder.AddInPlace(BlobSpec::ForBytes("x", "", 4), 0,
                               std::array{FileRange{1, 4}}));
  EXPECT_THAT(builder.AddInPlace(BlobSpec::ForBytes("z", "", 4), 0,
                                 std::array{FileRange{5, 4}}),
              Fails(Reason::kDamagedFile, "'z'"));
  ASSERT_OK(builder.EndFile("odd", ""));
  builder.AddSet("d/f", "odd", {}, std::vector<size_t>{0});
  ASSERT_OK(builder.Commit({}));

  EXPECT_THAT(ReadFile("m", "d/f"), Gives("01234567"));
  EXPECT_THAT(Read("m", "c"), Gives(converted));
  EXPECT_THAT(Read("m", "y", {}, "d"), Gives("3456"));
  EXPECT_THAT(Read("m", "y", {}, "e"), Fails(Reason::kSetNotFound, "'d/f'"));
}

}  // namespace
}  // namespace tensorkeep
