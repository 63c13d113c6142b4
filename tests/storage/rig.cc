#include "tests/storage/rig.h"

#include <algorithm>
#include <utility>

#include "tensorkeep/storage/catalog/sqlite/catalog.h"
#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/storage/disk/scratch_file.h"
#include "tensorkeep/storage/ingest/put.h"
#include "tensorkeep/storage/ingest/version_builder.h"
#include "tensorkeep/storage/journal/journal.h"
#include "tensorkeep/storage/journal/rebuild.h"
#include "tensorkeep/storage/maintenance/verify.h"
#include "tensorkeep/storage/packs/disk_pack_store.h"
#include "tensorkeep/storage/versions/usage.h"
#include "tensorkeep/storage/versions/version_reader.h"

namespace tensorkeep {
namespace {

absl::Status KeepGoing() { return absl::OkStatus(); }
void Unwatched(std::string_view /*stage*/, uint64_t /*done*/,
               uint64_t /*total*/) {}

absl::StatusOr<HeadPlan> PlanToy(const v1::FileSpec& file,
                                 std::string_view head) {
  HeadPlan plan;
  if (file.path().ends_with(".toy")) {
    if (head.size() < kToyHeader) return HeadPlan{kToyHeader};
    plan.cuts.ExtendTo(kToyHeader);
    plan.cuts.ExtendTo(file.size() - kToyTrailer);
  }
  plan.cuts.ExtendTo(file.size());
  return plan;
}

absl::Status DecodeToy(VersionBuilder& builder, size_t file) {
  const std::string& path = builder.file(file).path();
  const uint64_t size = builder.BeginFile().size();
  if (!path.ends_with(".toy")) return builder.EndFile("", "");
  TK_ASSIGN_OR_RETURN(BlobSpec body,
                      BlobSpec::ForTensor("body", DType::kUint8,
                                          {size - kToyHeader - kToyTrailer}));
  const FileRange range{kToyHeader, body.bytes};
  TK_RETURN_IF_ERROR(builder.AddInPlace(std::move(body), file, {&range, 1}));
  TK_RETURN_IF_ERROR(builder.EndFile("toy", ""));
  builder.AddSet(path, "toy", {{"maker", "rig"}}, {&file, 1});
  return absl::OkStatus();
}

std::vector<std::string> AccountRows(Transaction& txn) {
  std::vector<std::string> rows;
  txn.Each(
      "SELECT namespace, chunk_size, record_size FROM accounts UNION ALL "
      "SELECT namespace, upload, record_size FROM upload_charges ORDER BY 1, "
      "2, 3",
      {}, [&](const Row& row) {
        rows.push_back(
            fmt::format("{} {} {}", row.View(0), row.Int(1), row.Int(2)));
      });
  return rows;
}

}  // namespace

v1::PutRequest PutOf(const std::string& ref, const std::string& data) {
  v1::PutRequest request;
  request.set_ref(ref);
  v1::Blob& blob = *request.add_blobs();
  blob.mutable_spec()->set_name("b");
  blob.mutable_spec()->set_kind(v1::BLOB_KIND_BYTES);
  blob.set_data(data);
  return request;
}

absl::Status WritePiece(UploadWriter& writer, const std::string& part,
                        uint64_t offset, std::string_view data) {
  v1::Piece piece = Message(part);
  piece.set_offset(offset);
  if (!piece.has_xxh3()) piece.set_xxh3(Checksum(data));
  // As from the network, in fragments.
  const std::string_view fragments[] = {data.substr(0, data.size() / 3),
                                        data.substr(data.size() / 3)};
  return writer.Write(piece, fragments);
}

absl::Status Rig::Open() {
  TK_ASSIGN_OR_RETURN(auto packs, OpenDiskPackStore(folder / "packs"));
  TK_ASSIGN_OR_RETURN(auto catalog, OpenCatalog());
  StoreOptions faked = options;
  faked.uptime = [this] { return clock.SinceBoot(); };
  TK_ASSIGN_OR_RETURN(
      store_,
      Store::Open(std::make_unique<HookedCatalog>(std::move(catalog), hooks),
                  std::make_unique<HookedPackStore>(std::move(packs), hooks),
                  std::move(faked)));
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Catalog>> Rig::OpenCatalog() {
  const Clock now = [this] { return clock.Now(); };
  if (!on_postgres()) {
    return OpenSqliteCatalog(folder / "catalog.sqlite", now,
                             {.migrations = options.migrations});
  }
  PostgresOptions postgres = options.postgres;
  postgres.migrations = options.migrations;
  return database_.Open(now, std::move(postgres));
}

absl::Status Rig::OpenFolder() {
  Close();
  TK_ASSIGN_OR_RETURN(store_, Store::OpenFolder(folder.path(), options));
  return absl::OkStatus();
}

absl::StatusOr<v1::Version> Rig::Put(const v1::PutRequest& request) {
  const v1::PutRequest* const requests[] = {&request};
  TK_ASSIGN_OR_RETURN(const auto responses, PutVersions(store(), requests));
  return responses.front().version();
}

absl::StatusOr<std::string> Rig::Begin(const std::string& request) {
  TK_ASSIGN_OR_RETURN(const auto begun, BeginUpload(store(), Message(request)));
  return begun.upload_id();
}

absl::StatusOr<std::string> Rig::BeginBlob(const std::string& ref,
                                           size_t size) {
  return Begin(
      fmt::format("ref: '{}' blobs {{ spec {{ name: 'b' kind: BLOB_KIND_BYTES "
                  "size: {} }} }}",
                  ref, size));
}

absl::StatusOr<std::unique_ptr<UploadWriter>> Rig::Writer(
    const std::string& id) {
  return UploadWriter::Open(store(), id, PlanToy,
                            [](uint64_t) { return nullptr; });
}

absl::Status Rig::Send(const std::string& id, const std::string& part,
                       uint64_t offset, std::string_view data) {
  TK_ASSIGN_OR_RETURN(const auto writer, Writer(id));
  TK_RETURN_IF_ERROR(WritePiece(*writer, part, offset, data));
  return writer->Finish();
}

absl::StatusOr<v1::Version> Rig::Commit(const std::string& id) {
  TK_ASSIGN_OR_RETURN(UploadRow upload, LookUpUpload(store(), id));
  if (upload.result) return upload.result->version();
  VersionBuilder builder(store(), std::move(upload), KeepGoing);
  TK_RETURN_IF_ERROR(builder.Load());
  for (size_t file = 0; file < builder.file_count(); ++file) {
    TK_RETURN_IF_ERROR(DecodeToy(builder, file));
  }
  TK_ASSIGN_OR_RETURN(const auto response, builder.Commit({}));
  return response.version();
}

absl::StatusOr<v1::Version> Rig::Upload(const std::string& ref,
                                        std::string_view data) {
  TK_ASSIGN_OR_RETURN(const std::string id, BeginBlob(ref, data.size()));
  TK_RETURN_IF_ERROR(Send(id, "blob: 'b'", 0, data));
  return Commit(id);
}

uint64_t Rig::NumberOf(const std::string& ref) {
  return ResolveVersion(store(), ref).value_or(VersionRow()).number;
}

absl::StatusOr<std::shared_ptr<const ManifestIndex>> Rig::Load(
    const std::string& ref) {
  TK_ASSIGN_OR_RETURN(const VersionRow version, ResolveVersion(store(), ref));
  return ManifestIndex::Load(store(), version);
}

absl::StatusOr<std::string> Rig::Read(const std::string& ref,
                                      const std::string& blob,
                                      const std::optional<Box>& box,
                                      const std::string& set) {
  TK_ASSIGN_OR_RETURN(const auto indexed, Load(ref));
  TK_ASSIGN_OR_RETURN(const SetEntry* found, indexed->FindSet(set));
  TK_ASSIGN_OR_RETURN(const BlobEntry* entry, indexed->FindBlob(*found, blob));
  ChunkReader chunks(store());
  VersionReader reader(store(), chunks, indexed);
  TK_ASSIGN_OR_RETURN(
      const auto source,
      reader.OpenBlob(*entry, box.value_or(Box::Whole(entry->spec.shape))));
  return source->ReadString(0, source->size());
}

absl::StatusOr<std::string> Rig::ReadFile(const std::string& ref,
                                          const std::string& path) {
  TK_ASSIGN_OR_RETURN(const auto indexed, Load(ref));
  const std::vector<FileEntry>& files = indexed->manifest().files;
  const auto file = std::ranges::find(files, path, &FileEntry::path);
  if (file == files.end()) return MakeError(Reason::kFileNotFound, path);
  ChunkReader chunks(store());
  VersionReader reader(store(), chunks, indexed);
  return reader.OpenFile(*file)->ReadString(0, file->size);
}

absl::Status Rig::Delete(const std::string& ref, const std::string& flags) {
  return DeleteVersions(store(), Message("ref: '" + ref + "' " + flags))
      .status();
}

absl::Status Rig::CollectFully() {
  TK_RETURN_IF_ERROR(Collect(store(), {}).status());
  clock.Advance(absl::Minutes(5));
  return Collect(store(), {}).status();
}

v1::StoreStats Rig::Stats() { return Must(GetStoreStats(store())); }

v1::VerifyResponse Rig::VerifyAll() {
  return Must(Verify(store(), {}, KeepGoing));
}

int64_t Rig::Sql(const char* sql, SqlArgs args) {
  edited_ = edited_ || !std::string_view{sql}.starts_with("SELECT");
  return Must(store().catalog().Update(Lock::All(), [&](Transaction& txn) {
    return txn.Int(sql, args).value_or(0);
  }));
}

std::vector<std::string> Rig::PackPaths() const {
  std::vector<std::string> paths;
  for (const auto& entry : fs::directory_iterator(folder / "packs")) {
    if (entry.path().extension() == ".pack") paths.push_back(entry.path());
  }
  return paths;
}

void Rig::ExpectConsistent() {
  if (store_ == nullptr) return;
  // Each finds rows that should not exist.
  constexpr const char* kChecks[] = {
      "SELECT 1 FROM chunks WHERE id NOT IN (SELECT chunk FROM holds)",
      "SELECT 1 FROM holds WHERE chunk NOT IN (SELECT id FROM chunks)",
      ("SELECT 1 FROM holds WHERE held_by <> 0 AND held_by NOT IN (SELECT id "
       "FROM versions UNION SELECT id FROM uploads WHERE committed = 0)"),
      "SELECT delta FROM deltas EXCEPT SELECT id FROM chunks WHERE codec = 2",
      ("SELECT 1 FROM deltas a, deltas b, deltas c, deltas d, deltas e "
       "WHERE a.base = b.delta AND b.base = c.delta AND c.base = d.delta AND "
       "d.base = e.delta"),
      // A delta has one base.
      ("SELECT 1 FROM chunks d WHERE codec = 2 AND 1 <> (SELECT count(*) FROM "
       "deltas JOIN chunks b ON b.id = base WHERE delta = d.id "
       "AND b.namespace = d.namespace)"),
      ("SELECT 1 FROM chunks "
       "WHERE (pack = 0) <> (id IN (SELECT chunk FROM inline_chunks))"),
      "SELECT 1 FROM inline_chunks WHERE chunk NOT IN (SELECT id FROM chunks)",
      ("SELECT 1 FROM chunks WHERE pack <> 0 "
       "AND pack NOT IN (SELECT id FROM packs WHERE state = 'sealed')"),
      ("SELECT 1 FROM packs p WHERE live_size <> "
       "(SELECT coalesce(sum(stored_size), 0) FROM chunks WHERE pack = p.id)"),
      ("SELECT 1 FROM manifest_pages "
       "WHERE version NOT IN (SELECT id FROM versions)"),
      ("SELECT 1 FROM (SELECT upload FROM parts UNION SELECT upload FROM "
       "pieces) AS u "
       "WHERE upload NOT IN (SELECT id FROM uploads WHERE committed = 0)"),
      ("SELECT model, number FROM tags UNION SELECT model, number FROM pins "
       "UNION SELECT model, number FROM annotations "
       "UNION SELECT model, number FROM labels "
       "EXCEPT SELECT model, number FROM versions"),
      ("SELECT 1 FROM accounts a WHERE excused_size <> (SELECT "
       "coalesce(sum(excused_size), 0) FROM upload_charges WHERE namespace = "
       "a.namespace)"),
  };
  EXPECT_OK(store().catalog().Read([&](Transaction& txn) {
    for (const char* check : kChecks) EXPECT_FALSE(txn.Int(check)) << check;
    if (!CollectionSuspension(txn).empty()) return absl::OkStatus();
    for (const std::string& path : PackPaths()) {
      EXPECT_TRUE(txn.Int("SELECT 1 FROM packs WHERE name = ?1",
                          {fs::path(path).stem().string()}))
          << path;
    }
    return absl::OkStatus();
  }));
  if (edited_) return;
  // The error takes the recount back.
  store()
      .catalog()
      .Write(
          Lock::All(),
          [](Transaction& txn) {
            const std::vector<std::string> running = AccountRows(txn);
            Recount(txn);
            EXPECT_EQ(running, AccountRows(txn));
            return absl::CancelledError();
          },
          Catalog::Sync::kLazy)
      .IgnoreError();
}

absl::Status Rig::AdvanceJournal() {
  Journal journal(store());
  TK_RETURN_IF_ERROR(journal.Check());
  return journal.Advance(absl::ZeroDuration(), KeepGoing);
}

std::vector<std::string> Rig::Contents(Catalog& catalog) {
  // Each with its columns: 'i' for a number, and 't' for text or bytes.
  constexpr std::pair<std::string_view, const char*> kQueries[] = {
      {"ti", "SELECT * FROM models"},
      {"titiiiiiiitt",
       "SELECT model, number, digest, created, expires, deleted, ends, "
       "blob_count, file_count, size, author, message FROM versions"},
      {"tiit",
       "SELECT model, number, page, bytes FROM versions JOIN manifest_pages ON "
       "version = id WHERE ends > 0"},
      {"tit",
       "SELECT model, number, hash FROM versions v JOIN holds ON held_by = "
       "v.id JOIN chunks c ON c.id = chunk WHERE ends > 0"},
      {"tti", "SELECT * FROM tags"},
      {"ttiiiiitt", "SELECT * FROM tag_moves"},
      {"tit", "SELECT * FROM annotations"},
      {"tit",
       "SELECT model, number, label FROM labels JOIN versions USING (model, "
       "number) "
       "WHERE ends > 0"},
      {"ttti", "SELECT * FROM protections"},
      {"tit", "SELECT * FROM renames"},
      {"titti", "SELECT * FROM pins"},
      {"tttt", "SELECT * FROM following_pins"},
      {"tii", "SELECT * FROM retentions"},
      {"ti", "SELECT * FROM quotas"},
      {"tit", "SELECT * FROM version_marks WHERE mark = 'restored'"},
  };
  return Must(catalog.Query([&](Transaction& txn) {
    std::vector<std::string> rows;
    for (const auto& query : kQueries) {
      txn.Each(query.second, {}, [&](const Row& row) {
        std::string text = fmt::format("table {}:", &query - kQueries);
        for (int i = 0; i < std::ssize(query.first); ++i) {
          const std::string_view bytes = row.View(i);
          text += query.first[i] == 'i' ? fmt::format(" {}", row.Int(i))
                  : bytes.size() < 32   ? " " + Printable(bytes)
                                      : fmt::format(" #{:x}", Checksum(bytes));
        }
        rows.push_back(std::move(text));
      });
    }
    std::ranges::sort(rows);
    return rows;
  }));
}

void Rig::ExpectRecoverable() {
  if (store_ == nullptr || edited_ ||
      !store().catalog().damage().status().ok() ||
      !Stats().collection_held().empty() || store().pack_disk().IsLow())
    return;
  ASSERT_OK(AdvanceJournal());
  ASSERT_OK(Journal(store()).Close());
  const TempFolder other;
  const auto rebuilt = Must(
      OpenSqliteCatalog(other / "catalog", [this] { return clock.Now(); }));
  RecoveryReport report;
  const Replay replay =
      Must(Replay::Run(store().packs(), "", Must(MakeScratchFile(other.path())),
                       Unwatched, report));
  ASSERT_THAT(report.losses, IsEmpty());
  ASSERT_OK(RebuildCatalog(*rebuilt, store().packs(), replay, 1, options.grace,
                           Unwatched, report));
  const std::vector<std::string> ours = Contents(store().catalog());
  std::vector<std::string> different;
  std::ranges::set_symmetric_difference(ours, Contents(*rebuilt),
                                        std::back_inserter(different));
  EXPECT_THAT(different, IsEmpty());
}

absl::StatusOr<RecoveryReport> Rig::Recover() {
  Close();
  StoreOptions chosen = options;
  if (on_postgres()) chosen.postgres.url = database_.Url();
  TK_ASSIGN_OR_RETURN(RecoveryReport report,
                      RecoverStore(folder.path(), chosen, Unwatched));
  TK_RETURN_IF_ERROR(Open());
  return report;
}

void Rig::Before(Step step, std::function<void()> action) {
  hooks.step = [step, action = std::move(action)](Step now,
                                                  const std::string&) mutable {
    if (now == step && action) std::exchange(action, nullptr)();
    return absl::OkStatus();
  };
}

}  // namespace tensorkeep
