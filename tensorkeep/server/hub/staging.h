// Where the bytes of large files wait for the commit that gives them paths.
//
// A staging is an open upload that is never committed. So it is durable, any
// replica can continue it, it counts against the quota, and it expires. Its
// files are data as it arrived, and a *recipe* for each whole file, under its
// SHA-256.

#ifndef TENSORKEEP_SERVER_HUB_STAGING_H_
#define TENSORKEEP_SERVER_HUB_STAGING_H_

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensorkeep/server/hub/call.h"
#include "tensorkeep/server/hub/wire/xet_shard.h"
#include "tensorkeep/storage/ingest/upload_writer.h"

namespace tensorkeep::hub {

// Thread-compatible. Errors are those of uploads, unless noted.
class Staging {
 public:
  // Returns the next bytes of a stream; empty at its end.
  using Pull = absl::FunctionRef<absl::StatusOr<std::string_view>()>;

  // For the call's model. `expected` are the files that will come by LFS.
  static absl::StatusOr<Staging> Begin(Call& call,
                                       std::span<const Digest> expected = {});

  // Begins one that only says that the call's repo exists, until its first
  // commit.
  static absl::Status MarkRepo(Call& call);

  // kUploadNotFound unless it is a staging.
  static absl::StatusOr<Staging> Find(Store& store, const std::string& id);

  // Newest first.
  static absl::StatusOr<std::vector<Staging>> AllOf(Store& store,
                                                    const std::string& model);

  // Checks a ticket, and that the token which asked for it may still write.
  // Sets the call's token and model, and returns the staging that signed it.
  // kUnauthenticated or kPermissionDenied.
  static absl::StatusOr<Staging> Redeem(Call& call, std::string_view ticket,
                                        std::string_view purpose);

  const std::string& id() const { return upload_.token; }
  const std::string& model() const { return upload_.ref; }
  bool marks_repo() const;

  // Stands in for the caller's token, for one `purpose`, until `expiry`.
  std::string Ticket(std::string_view purpose, absl::Time expiry) const;

  // These are durable on return. `hash` is only a name.
  absl::Status AddXorb(const Digest& hash, uint64_t size, Pull pull) const;
  absl::Status AddXetFiles(std::span<const XetFile> files) const;
  // kDamagedFile unless its bytes have that hash.
  absl::Status AddWholeFile(const Digest& sha256, uint64_t size,
                            Pull pull) const;

  // The file that its sender says has this hash; null if there is none.
  absl::StatusOr<std::unique_ptr<Source>> Open(const Digest& sha256) const;

  // The hashes of the files that it has or expects.
  absl::StatusOr<std::vector<Digest>> Files() const;

  absl::Status Discard() const;

 private:
  Staging(Store& store, UploadRow upload)
      : store_(&store), upload_(std::move(upload)) {}

  std::string Setting(const char* key) const;
  std::string Signature(std::string_view purpose,
                        std::string_view expiry) const;
  absl::StatusOr<std::unique_ptr<UploadWriter>> OpenWriter() const;
  absl::Status Declare(const std::string& name, uint64_t size) const;
  absl::Status Write(UploadWriter& writer, const std::string& name,
                     uint64_t size, Pull pull) const;
  absl::StatusOr<std::unique_ptr<Source>> OpenData(
      const std::string& name) const;
  absl::StatusOr<std::unique_ptr<XorbReader>> OpenXorb(
      const std::string& hash) const;

  Store* store_;
  UploadRow upload_;
};

}  // namespace tensorkeep::hub

#endif  // TENSORKEEP_SERVER_HUB_STAGING_H_
