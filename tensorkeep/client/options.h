// What a caller can ask of a client, and of one call. All are plain values.

#ifndef TENSORKEEP_CLIENT_OPTIONS_H_
#define TENSORKEEP_CLIENT_OPTIONS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "tensorkeep/tensor/blob_spec.h"
#include "tensorkeep/tensor/shape.h"

namespace tensorkeep::client {

inline constexpr int kMaxStreams = 64;

// Setting any field turns TLS on. The files are PEM.
struct TlsOptions {
  bool enabled = false;

  // The authorities to trust, in place of the system's.
  std::string ca_file;

  // For a server that asks its clients for a certificate.
  std::string cert_file;
  std::string key_file;

  // The name to expect in the server's certificate, if not the address's host.
  std::string server_name;
};

struct ClientOptions {
  // The connections that a large transfer is spread over, up to kMaxStreams. A
  // read uses fewer if there are few cores.
  int streams = 4;

  // How long to keep trying a server that has never answered.
  absl::Duration connect_timeout = absl::Seconds(2);

  // A call that moves nothing for this long is dropped, and tried again.
  absl::Duration stall_timeout = absl::Seconds(60);

  // How long to keep retrying without progress. Waiting for an overloaded
  // server does not count.
  absl::Duration retry_timeout = absl::Seconds(30);

  TlsOptions tls;

  // A bearer token, or a file that holds one and is read again when it changes.
  std::string token;
  std::string token_file;

  // Allows a token to leave this host without TLS, as behind a service mesh.
  bool plaintext = false;
};

// `done_bytes` decreases when an upload has to send something again.
struct Progress {
  uint64_t done_bytes = 0;
  uint64_t total_bytes = 0;
};

// Both hooks run only on the thread that made the call, and must not throw.
struct CallOptions {
  // For the whole call, retries included; then it fails with kDeadlineExceeded.
  absl::Duration timeout = absl::InfiniteDuration();

  // Polled at least 20 times a second; true ends the call with kCancelled.
  std::function<bool()> cancelled;

  // Called as a streamed transfer advances.
  std::function<void(Progress)> progress;
};

// Changes a part of a tensor of the version that a write derives from.
struct Edit {
  // The name of one of the write's blobs, which that version must lack.
  std::string values;

  // The tensor to change. It must have the dtype and rank of the values.
  std::string target;

  // Where the values begin in each dimension. If empty, they are appended.
  Shape start;
};

struct WriteOptions {
  Metadata metadata;

  // The version vanishes this long after its commit.
  std::optional<absl::Duration> ttl;

  // Where the server should cache the version once it is committed: "cpu",
  // "cuda:N" as it numbers its GPUs, or kAsSaved.
  std::string device;

  // If not empty, the new version is a copy of this one, of the same namespace,
  // with the given blobs in place of those of the same names in `derive_set`
  // (empty for the primary set). docs/reference/formats.md says what becomes of
  // files.
  std::string derive_from;
  std::string derive_set;

  // If not 0, the commit also deletes all but this many of the model's newest
  // versions, sparing those that a Retention would, and those that a lasting
  // rule keeps. It sets no such rule itself.
  uint32_t keep_last = 0;

  // A similar version in the same namespace, against which this one is stored
  // as deltas where that saves space. The default is the model's previous
  // version.
  std::string base;

  CallOptions call;

  // Why it is written. A tag that the write moves gets it too.
  std::string message;

  // What it was made from, besides `base` and `derive_from`: refs in any
  // namespace that the caller may read, or URLs.
  std::vector<std::string> parents;

  // With `derive_from`. They are applied in order.
  std::vector<Edit> edits;
};

// A blob, or a box of a tensor.
struct Selector {
  // If absent, the weight set must hold exactly one blob.
  std::optional<std::string> name;
  Slice slice;

  // If not empty, only these rows of the slice, in this order.
  std::vector<uint64_t> rows;
};

struct ReadOptions {
  // The name or folder of a weight set; empty for the primary one.
  std::string set;

  // Where Load, GetBlob, GetTensor and Attach give tensors: "cuda:N" as this
  // process numbers its GPUs, kAsSaved, or empty for the host. Strings, bytes
  // and graphs are always on the host. Only a Model has notices.
  std::string device;

  // "float16", "bfloat16", "float32" or "float64": the server casts floating
  // tensors to it, rounding as PyTorch does. It leaves quantized tensors, their
  // scales and all other blobs alone. Attach refuses it.
  std::string dtype;

  // For LoadInto: the version that the targets contain now, so that only a
  // patch is sent. Any bytes that turn out to differ from it are read in full.
  std::string held;

  CallOptions call;
};

// What to do about tagging or pinning a version that has a time to live.
enum class IfExpiring : uint8_t {
  kRefuse,  // Fail with kVersionExpires.
  kEndTtl,  // End its time to live, so that it stays.
  kAccept,  // Let it expire, and take the tag or pin with it.
};

struct PinOptions {
  std::string set;     // As in ReadOptions.
  std::string device;  // As in WriteOptions; empty for the host.

  // For a tag or a model: the pin moves whenever the ref names another version.
  bool follow = false;

  IfExpiring if_expiring = IfExpiring::kRefuse;  // Unless it follows.

  CallOptions call;
};

struct UnpinOptions {
  std::string device;  // Empty for all.
  CallOptions call;
};

// How the server encodes what it sends.
struct Encoding {
  // One of ListFormats; empty for things as they are stored.
  std::string format;

  // What to leave out if the format cannot hold it: "graph", "bytes", "lod",
  // "quantization" or "dtype".
  std::vector<std::string> drop;

  // Among the format's export_options.
  Metadata format_options;
};

// In Push and Pull, a glob matches a file if it matches its relative path or
// that of a folder above it. `*` also matches slashes.

struct PushOptions {
  // The format of every file; empty to recognise each.
  std::string format;
  Metadata format_options;

  // Keep the files as they are, even damaged ones.
  bool no_decode = false;

  std::vector<std::string> exclude;

  // Also store well-known secrets, such as .env and private keys.
  bool include_secrets = false;

  WriteOptions write;
};

struct PullOptions {
  // If `include` is empty, every file is included.
  std::vector<std::string> include;
  std::vector<std::string> exclude;

  Encoding encoding;

  // Wait until the server answers and the ref exists.
  bool wait = false;

  // Overwrite or remove the files that are in the way, instead of failing with
  // kFilesInTheWay.
  bool force = false;

  // With a set, only that one is pulled.
  ReadOptions read;
};

struct DeleteOptions {
  bool all = false;    // The ref is a model: delete every version.
  bool force = false;  // Even tagged ones.
  bool purge = false;  // With no chance to restore them.
  CallOptions call;
};

struct RetentionOptions {
  bool dry_run = false;  // Report what would go, and change nothing.
  CallOptions call;
};

struct CollectOptions {
  bool dry_run = false;

  // Agree that packs which a lost or restored catalog lacks are garbage.
  bool confirm_catalog = false;

  CallOptions call;
};

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_OPTIONS_H_
