// A store in a temporary folder, with a fake clock and hooks, and shorthands
// for using it. Unless told otherwise, a version is one blob named "b".
//
// In place of a serializer there is a toy format: a file named *.toy is a
// header of 16 bytes, the uint8 tensor "body", and a trailer of 4 bytes.

#ifndef TENSORKEEP_TESTS_STORAGE_RIG_H_
#define TENSORKEEP_TESTS_STORAGE_RIG_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensorkeep/storage/ingest/upload_writer.h"
#include "tensorkeep/storage/ingest/uploads.h"
#include "tensorkeep/storage/journal/recovery.h"
#include "tensorkeep/storage/maintenance/collector.h"
#include "tensorkeep/storage/versions/manifest_index.h"
#include "tensorkeep/storage/versions/versions.h"
#include "tests/storage/engines.h"
#include "tests/storage/faults.h"
#include "tests/storage/support.h"

namespace tensorkeep {

inline constexpr size_t kToyHeader = 16;
inline constexpr size_t kToyTrailer = 4;

v1::PutRequest PutOf(const std::string& ref, const std::string& data);

// `part` is a Piece in text format, such as "blob: 'b'".
absl::Status WritePiece(UploadWriter& writer, const std::string& part,
                        uint64_t offset, std::string_view data);

class Rig {
 public:
  absl::Status Open();
  // In PostgreSQL if the environment names a server, and else in the folder.
  absl::StatusOr<std::unique_ptr<Catalog>> OpenCatalog();
  static bool on_postgres() { return !TempDatabase::ServerUrl().empty(); }
  TempDatabase& database() { return database_; }
  // As a server does: on the real disk and clock, with no hooks.
  absl::Status OpenFolder();
  void Close() { store_.reset(); }
  absl::Status Reopen() {
    Close();
    return Open();
  }
  Store& store() { return *store_; }

  absl::StatusOr<v1::Version> Put(const v1::PutRequest& request);
  absl::StatusOr<v1::Version> Put(const std::string& ref,
                                  const std::string& data) {
    return Put(PutOf(ref, data));
  }

  // `request` is a BeginUploadRequest in text format. Returns the upload's id.
  absl::StatusOr<std::string> Begin(const std::string& request);
  absl::StatusOr<std::string> BeginBlob(const std::string& ref, size_t size);
  absl::StatusOr<std::unique_ptr<UploadWriter>> Writer(const std::string& id);

  // One stream of one piece.
  absl::Status Send(const std::string& id, const std::string& part,
                    uint64_t offset, std::string_view data);
  absl::StatusOr<v1::Version> Commit(const std::string& id);
  absl::StatusOr<v1::Version> Upload(const std::string& ref,
                                     std::string_view data);

  // 0 if `ref` names nothing.
  uint64_t NumberOf(const std::string& ref);
  absl::StatusOr<std::shared_ptr<const ManifestIndex>> Load(
      const std::string& ref);
  absl::StatusOr<std::string> Read(const std::string& ref,
                                   const std::string& blob = "b",
                                   const std::optional<Box>& box = {},
                                   const std::string& set = "");
  absl::StatusOr<std::string> ReadFile(const std::string& ref,
                                       const std::string& path);

  absl::Status Delete(const std::string& ref, const std::string& flags = "");
  absl::Status Purge(const std::string& ref) {
    return Delete(ref, "purge: true force: true");
  }

  // Collects, lets the readers' grace pass, and collects again.
  absl::Status CollectFully();

  v1::StoreStats Stats();
  v1::VerifyResponse VerifyAll();
  int64_t Sql(const char* sql, SqlArgs args = {});
  std::vector<std::string> PackPaths() const;

  // Checks that the catalog's tables agree with each other and with the packs.
  void ExpectConsistent();

  // Brings the journal up to date.
  absl::Status AdvanceJournal();
  // What users can see of the catalog, as text, whatever its ids are.
  static std::vector<std::string> Contents(Catalog& catalog);
  // Checks that a catalog which is rebuilt from the packs has the same
  // contents.
  void ExpectRecoverable();
  // Replaces the catalog with a rebuilt one, and opens the store again.
  absl::StatusOr<RecoveryReport> Recover();

  // Runs `action` just before the next such step.
  void Before(Step step, std::function<void()> action);

  TempFolder folder;
  FakeClock clock;
  Hooks hooks;
  StoreOptions options;

 private:
  TempDatabase database_;
  std::unique_ptr<Store> store_;
  bool edited_ = false;  // By Sql, of which the accounts know nothing.
};

class StoreTest : public testing::Test, public Rig {
 protected:
  void SetUp() override {
    ASSERT_OK(Open());
    ASSERT_OK(AdvanceJournal());
  }
  void TearDown() override {
    hooks = {};
    ExpectConsistent();
    ExpectRecoverable();
  }
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_TESTS_STORAGE_RIG_H_
