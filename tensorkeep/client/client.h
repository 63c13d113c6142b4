// The C++ client of a Tensorkeep server. docs/reference/cpp.md is its manual.

#ifndef TENSORKEEP_CLIENT_CLIENT_H_
#define TENSORKEEP_CLIENT_CLIENT_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/client/backup.h"
#include "tensorkeep/client/options.h"
#include "tensorkeep/client/registry.h"
#include "tensorkeep/client/types.h"
#include "tensorkeep/tensor/bytes.h"
#include "tensorkeep/tensor/graph/graph.h"
#include "tensorkeep/tensor/reason.h"
#include "tensorkeep/tensor/tensor.h"

namespace tensorkeep::client {

class Connection;

inline constexpr std::string_view kDefaultAddress = "127.0.0.1:7450";

// The name of the one blob that Put stores.
inline constexpr std::string_view kValueName = "value";

// A quota that is no limit, whatever the server's default.
inline constexpr uint64_t kUnlimited = UINT64_MAX;

// Takes verified bytes, in order. An error ends the call that feeds it.
using Writer = std::function<absl::Status(std::string_view)>;

// Thread-safe. Copies are cheap, and share connections. Every call blocks, and
// keeps nothing that it borrowed. Transient failures are retried, and transfers
// resume; after the retry timeout, the call fails with kInterrupted. An
// overloaded server is waited for until the call's timeout or cancellation.
// ReasonOf tells errors apart.
//
// A write makes one whole version or none; after kCancelled, kDeadlineExceeded
// or kInterrupted, it may be either. A read stays on the version that its ref
// named at the start, finishes unless that is purged, and gives out only bytes
// that passed their checksum.
class Client {
 public:
  // `address` is "HOST:PORT", or several with commas. Streams are spread over
  // them, and over a name's IP addresses, and move on when one fails. If it is
  // empty, $TENSORKEEP_SERVER or else kDefaultAddress. The first call connects.
  // No other variable is read.
  explicit Client(std::string address = "", const ClientOptions& options = {});

  const std::string& address() const;

  // Stores one tensor; of rank 1, unless there is a shape.
  template <std::ranges::contiguous_range Values>
  absl::StatusOr<Commit> Put(std::string_view ref, const Values& values) const {
    return Put(ref, values, Shape{std::ranges::size(values)});
  }
  template <std::ranges::contiguous_range Values>
  absl::StatusOr<Commit> Put(std::string_view ref, const Values& values,
                             const Shape& shape,
                             const WriteOptions& options = {}) const {
    const std::string_view data = AsChars(std::span(values));
    const BlobView blob{{.name = std::string(kValueName),
                         .bytes = data.size(),
                         .dtype = kDTypeOf<std::ranges::range_value_t<Values>>,
                         .shape = shape},
                        data};
    return Save(ref, {&blob, 1}, {}, options);
  }

  // Stores blobs as one version. A tensor on a GPU is recorded as saved from
  // there, unless its spec has an origin.
  absl::StatusOr<Commit> Save(std::string_view ref, std::span<const Blob> blobs,
                              const WriteOptions& options = {}) const;

  // The same from the caller's memory, with any files to keep beside them.
  absl::StatusOr<Commit> Save(std::string_view ref,
                              std::span<const BlobView> blobs,
                              std::span<const FileView> files = {},
                              const WriteOptions& options = {}) const;

  // Stores each value as a version of its own, with few calls: any number, of
  // any size. The results are in their order, and so are the writes to one
  // model. An invalid value fails it before anything is sent; after any other
  // error, some may be stored. It reports no progress, and cannot derive.
  absl::StatusOr<std::vector<Commit>> PutMany(
      std::span<const NamedValue> values,
      const WriteOptions& options = {}) const;

  // One version from many writers. One begins, and hands the id to the others;
  // each writes its blobs or tiles, in any number of calls; when all have, one
  // commits, or aborts. Several may write the same blob or tile, if they give
  // the same bytes. A failure leaves the upload open. kUploadIncomplete names
  // what the tiles of a tensor leave out.
  absl::StatusOr<std::string> BeginUpload(
      std::string_view ref, const WriteOptions& options = {}) const;
  absl::Status WriteUpload(const std::string& id,
                           std::span<const BlobView> blobs,
                           const CallOptions& call = {}) const;
  absl::StatusOr<Commit> CommitUpload(const std::string& id,
                                      const CallOptions& call = {}) const;

  // The elements of a tensor. kTypeMismatch unless they are of type T.
  template <typename T>
  absl::StatusOr<std::vector<T>> Get(std::string_view ref,
                                     const Selector& selector = {},
                                     const ReadOptions& options = {}) const {
    const absl::StatusOr<Tensor> tensor = GetTensor(ref, selector, options);
    if (!tensor.ok()) return tensor.status();
    const absl::StatusOr<std::span<const T>> values = tensor->View<T>();
    if (!values.ok()) return values.status();
    return std::vector<T>(values->begin(), values->end());
  }

  // Unlike Get, these two return the shape and LoD, and avoid a copy.
  absl::StatusOr<Tensor> GetTensor(std::string_view ref,
                                   const Selector& selector = {},
                                   const ReadOptions& options = {}) const;
  absl::StatusOr<Blob> GetBlob(std::string_view ref,
                               const Selector& selector = {},
                               const ReadOptions& options = {}) const;

  // The one selected blob of each ref, in their order, with few calls. Any
  // error fails all. It reports no progress.
  absl::StatusOr<std::vector<Model>> GetMany(
      std::span<const std::string> refs, const Selector& selector = {},
      const ReadOptions& options = {}) const;

  // kTypeMismatch unless the blob is a graph. The graph of a pushed file is
  // named after the file, such as "model.onnx".
  absl::StatusOr<GraphModel> GetGraph(std::string_view ref, std::string name,
                                      const ReadOptions& options = {}) const;

  // Stores one graph; with `derive_from`, in place of the one of that name.
  absl::StatusOr<Commit> SaveGraph(std::string_view ref, std::string name,
                                   const GraphModel& model,
                                   const WriteOptions& options = {}) const;

  // Fills the caller's buffer. kTypeMismatch, with `out` untouched, unless it
  // has the tensor's type and number of elements.
  template <std::ranges::contiguous_range Values>
  absl::StatusOr<BlobSpec> GetInto(std::string_view ref, Values&& out,
                                   const Selector& selector = {},
                                   const ReadOptions& options = {}) const {
    return GetIntoTarget(ref,
                         {selector, AsWritableChars(std::span(out)),
                          kDTypeOf<std::ranges::range_value_t<Values>>},
                         options);
  }
  absl::StatusOr<BlobSpec> GetIntoTarget(std::string_view ref,
                                         const Target& target,
                                         const ReadOptions& options = {}) const;

  // Reads the selected blobs, in that order; with no selector, all of the set,
  // whose tied blobs then share their memory.
  // kSetNotFound, saying why, if the version has only files that are kept.
  absl::StatusOr<Model> Load(std::string_view ref,
                             std::span<const Selector> selectors = {},
                             const ReadOptions& options = {}) const;

  // Fills every target, and lists their blobs in that order. All are checked
  // before any is written: kTypeMismatch as in GetInto.
  absl::StatusOr<Manifest> LoadInto(std::string_view ref,
                                    std::span<const Target> targets,
                                    const ReadOptions& options = {}) const;

  // Maps a weight set from the memory of a server on this host, with no copy;
  // the server loads it first if need be. The mapping lasts as long as any of
  // the blobs, whatever happens to the version or the server. On the host, a
  // write is private to this process; on a GPU, it faults. kCannotAttach from
  // another host; kDeviceFull if the server has no room; kSetNotFound as in
  // Load. Attaching to a GPU needs write rights, unless the server trusts its
  // readers.
  absl::StatusOr<Model> Attach(std::string_view ref,
                               const ReadOptions& options = {}) const;

  // Streams one blob in bounded memory: its bare bytes, or a file in a format.
  absl::StatusOr<Streamed> ReadBlob(std::string_view ref,
                                    const Selector& selector,
                                    const Encoding& encoding,
                                    const Writer& writer,
                                    const ReadOptions& options = {}) const;

  // Streams one of the files that Pull would write.
  absl::StatusOr<Version> ReadFile(std::string_view ref, std::string_view path,
                                   const Writer& writer,
                                   const CallOptions& call = {}) const;

  // Stores files under their base names, and the contents of folders under
  // their relative paths, less any well-known secrets. kIoError if one changes
  // meanwhile. After kCancelled, kDeadlineExceeded or kInterrupted, the next
  // push sends only what the server lacks. The one path
  // "hf://org/model[@revision][/path]" streams those files from the Hugging
  // Face Hub, or from HF_ENDPOINT.
  absl::StatusOr<Commit> Push(std::span<const std::string> paths,
                              std::string_view ref,
                              const PushOptions& options = {}) const;

  // Writes a version's files, durably, into `folder` and never outside it. No
  // file takes its final name before all are complete. What the folder has of
  // them already is not sent. kFilesInTheWay, with nothing changed, if it would
  // overwrite a file that no pull wrote or that was edited since, or if such a
  // file would be loaded in place of the pulled weights. It resumes as Push
  // does.
  absl::StatusOr<Pulled> Pull(std::string_view ref, const std::string& folder,
                              const PullOptions& options = {}) const;

  absl::StatusOr<Version> Resolve(std::string_view ref,
                                  const CallOptions& call = {}) const;
  absl::StatusOr<Manifest> GetManifest(std::string_view ref,
                                       const ReadOptions& options = {}) const;

  // Statistics of each tensor, computed by the server. Strings, blocks, and
  // floats of under eight bits are left out.
  absl::StatusOr<std::vector<BlobStats>> GetBlobStats(
      std::string_view ref, const ReadOptions& options = {}) const;

  // What torch.load, or pickle.load, would run for each file that has pickles.
  absl::StatusOr<std::vector<PickledFile>> ListPickles(
      std::string_view ref, const CallOptions& call = {}) const;

  // kInvalidTensor if a tensor in any weight set has a NaN or an infinity, or
  // if some weights cannot be checked. Tag the version that it returns, and not
  // `ref`, which may have moved.
  absl::StatusOr<Version> CheckFinite(std::string_view ref,
                                      const CallOptions& call = {}) const;

  absl::StatusOr<Difference> Diff(std::string_view before,
                                  std::string_view after,
                                  const ReadOptions& options = {}) const;

  // Waits until a model, or a tag, has changed since an earlier result's
  // cursor. With no cursor it returns at once. The result may list nothing:
  // after a deletion, or the move of another tag.
  absl::StatusOr<Changes> Watch(std::string_view ref, std::string_view cursor,
                                const CallOptions& call = {}) const;

  // The List methods fetch every page.

  // The newest version of each model whose "namespace/name" has the prefix.
  absl::StatusOr<std::vector<Version>> ListModels(
      std::string_view prefix = "", const CallOptions& call = {}) const;

  // Newest first.
  absl::StatusOr<std::vector<Version>> ListVersions(
      std::string_view model, bool include_deleted = false,
      const CallOptions& call = {}) const;

  absl::StatusOr<Deletion> Delete(std::string_view ref,
                                  const DeleteOptions& options = {}) const;
  absl::StatusOr<Version> Restore(std::string_view ref,
                                  const CallOptions& call = {}) const;

  // A version's tags, parents and notes.
  absl::StatusOr<Details> GetDetails(std::string_view ref,
                                     const CallOptions& call = {}) const;

  // Changes some of a version's notes, and returns all that it then has.
  absl::StatusOr<Metadata> SetNotes(std::string_view ref, const Metadata& set,
                                    const std::vector<std::string>& remove = {},
                                    const CallOptions& call = {}) const;

  // Live versions, newest first.
  absl::StatusOr<std::vector<TaggedVersion>> Find(
      const Search& search, const CallOptions& call = {}) const;

  // Makes a version of the model `to`, in any namespace of this server, with
  // the digest, metadata and notes of `ref`. If `to` has a tag, that moves too.
  // No bytes pass through the client.
  absl::StatusOr<Version> Promote(std::string_view ref, std::string_view to,
                                  std::string_view message = "",
                                  const CallOptions& call = {}) const;

  // Within a namespace. The versions keep their numbers, and the tags, their
  // history and the pins go along. The model's own rules are copied.
  // kModelExists, kModelInUse.
  absl::StatusOr<Renamed> Rename(std::string_view model, std::string_view to,
                                 const CallOptions& call = {}) const;

  // With `expected`, these three fail with kTagConflict unless the tag is on
  // that version now; 0 stands for no such tag. `tag_ref` is "team/bert:prod".
  // A protected tag may also give kPermissionDenied or kTagProtected.
  absl::StatusOr<TagMove> SetTag(std::string_view ref, std::string_view tag,
                                 std::optional<uint64_t> expected = {},
                                 const CallOptions& call = {},
                                 IfExpiring if_expiring = IfExpiring::kRefuse,
                                 std::string_view message = "") const;
  absl::StatusOr<TagMove> DeleteTag(std::string_view tag_ref,
                                    std::optional<uint64_t> expected = {},
                                    const CallOptions& call = {},
                                    std::string_view message = "") const;
  absl::StatusOr<TagMove> UndoTag(std::string_view tag_ref,
                                  std::optional<uint64_t> expected = {},
                                  const CallOptions& call = {},
                                  std::string_view message = "") const;

  absl::StatusOr<std::vector<Tag>> ListTags(std::string_view model,
                                            const CallOptions& call = {}) const;

  // Newest first.
  absl::StatusOr<std::vector<TagMove>> ListTagMoves(
      std::string_view tag_ref, const CallOptions& call = {}) const;

  // Keeps a weight set in the server's memory, across restarts.
  absl::StatusOr<Pinned> Pin(std::string_view ref,
                             const PinOptions& options = {}) const;

  // Ends the pins that follow `ref` or are on its version, and returns them.
  // The version then leaves memory, unless another pin or a lease keeps it.
  absl::StatusOr<std::vector<PinInfo>> Unpin(
      std::string_view ref, const UnpinOptions& options = {}) const;

  absl::StatusOr<std::vector<UploadInfo>> ListUploads(
      const CallOptions& call = {}) const;
  absl::Status AbortUpload(std::string_view id,
                           const CallOptions& call = {}) const;

  absl::StatusOr<std::vector<Usage>> GetUsage(
      const CallOptions& call = {}) const;
  absl::StatusOr<Stats> GetStats(const CallOptions& call = {}) const;
  absl::StatusOr<std::vector<Format>> ListFormats(
      const CallOptions& call = {}) const;

  // Limits the stored bytes of a namespace. With no `bytes`, it goes back to
  // the server's default. Nothing that is stored is deleted.
  absl::StatusOr<Usage> SetQuota(std::string_view space,
                                 std::optional<uint64_t> bytes,
                                 const CallOptions& call = {}) const;

  // Both apply the resulting rules at once. The versions that they delete can
  // be restored during the grace period.
  absl::StatusOr<Pruned> SetRetention(
      const Retention& rule, const RetentionOptions& options = {}) const;
  absl::StatusOr<Pruned> ClearRetention(
      std::string_view target, const RetentionOptions& options = {}) const;

  // The rules whose "namespace/name" or "namespace/" has the prefix.
  absl::StatusOr<std::vector<Retention>> ListRetentions(
      std::string_view prefix = "", const CallOptions& call = {}) const;

  // Both return the rule, with its target spelled out.
  absl::StatusOr<Protection> Protect(const Protection& rule,
                                     const CallOptions& call = {}) const;
  absl::StatusOr<Protection> Unprotect(std::string_view target,
                                       std::string_view tag,
                                       const CallOptions& call = {}) const;
  absl::StatusOr<std::vector<Protection>> ListProtections(
      std::string_view prefix = "", const CallOptions& call = {}) const;

  // Checks one version or, with no ref, all. Damage is a result, not an error.
  absl::StatusOr<Verification> Verify(std::string_view ref = "",
                                      const CallOptions& call = {}) const;
  absl::StatusOr<Collection> Collect(const CollectOptions& options = {}) const;

  // Gives `target` a model's versions and tags; or a tag and its version; or
  // one version. Digests and times stay, and only chunks that the target lacks
  // are sent. It takes admin rights on the namespace there, and is safe to
  // repeat.
  absl::StatusOr<Copied> Copy(std::string_view ref, const Client& target,
                              const CallOptions& call = {}) const;

  // Verifies `versions`, which are `target`'s, and heals each that is damaged
  // from this server's version of the same model and digest. No version or tag
  // changes, and one that has gone is passed over. It takes the rights that
  // Copy does. Damage that stays is a result, not an error.
  absl::StatusOr<Repaired> Repair(std::vector<Version> versions,
                                  const Client& target,
                                  const CallOptions& call = {}) const;

  // Makes `folder`, which is missing, empty or an earlier backup, a durable
  // copy of the server's data folder as of one moment. After any error an
  // earlier backup is still whole, and the next call reuses what was fetched.
  //
  // kStoreLocked if a server or another backup is using the folder.
  // kStoreMismatch if it holds anything but a backup from this store's past.
  // kDamagedData if the server's copy of something that is needed is damaged.
  absl::StatusOr<BackedUp> Backup(const std::string& folder,
                                  const CallOptions& call = {}) const;

 private:
  std::shared_ptr<Connection> connection_;
};

// Makes glibc's malloc keep the buffers that gRPC frees, instead of faulting
// them in again for each message. The process may then keep 62 MiB more for
// each malloc arena. The first streamed read calls it.
void TuneMallocForTransfers();

}  // namespace tensorkeep::client

namespace tensorkeep {
using client::Client;
}  // namespace tensorkeep

#endif  // TENSORKEEP_CLIENT_CLIENT_H_
