// What is recorded of a version apart from its manifest, and so outside its
// digest. Plain values; all functions are pure.

#ifndef TENSORKEEP_STORAGE_MODEL_ANNOTATIONS_H_
#define TENSORKEEP_STORAGE_MODEL_ANNOTATIONS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/base/record.h"
#include "tensorkeep/tensor/blob_spec.h"

namespace tensorkeep {

inline constexpr size_t kMaxMessageBytes = kKiB;
inline constexpr size_t kMaxParents = 64;
inline constexpr size_t kMaxNotes = 256;
inline constexpr size_t kMaxNotesBytes = 64 * kKiB;

// A parent as it was when its child was written.
struct ParentRecord {
  bool is_url() const { return number == 0; }
  bool operator==(const ParentRecord&) const = default;

  std::string name;  // A model, or a URL.
  uint64_t number = 0;
  Digest digest;
  int64_t created = 0;
};

struct Annotations {
  // Does nothing if it has that one already.
  void AddParent(ParentRecord parent);

  bool empty() const { return parents.empty() && notes.empty(); }

  // Empty annotations take no bytes. Malformed bytes give what came before the
  // fault.
  std::string Encode() const;
  static Annotations Decode(std::string_view bytes);

  std::vector<ParentRecord> parents;
  Metadata notes;
};

// Whether the text of a parent is a URL, which no ref can be.
inline bool IsParentUrl(std::string_view text) {
  return text.find("://") != std::string_view::npos;
}

// These fail with kLimitExceeded or kInvalidRequest.
absl::Status ValidateMessage(std::string_view message);
absl::Status ValidateNotes(const Metadata& notes);
absl::Status ValidateParentUrl(std::string_view url);

// A *label* is the hash of one fact about a version, by which a search finds
// it. So a fact of any length takes the same room in the index.
struct Label {
  static Digest OfMetadata(std::string_view key, std::string_view value);
  static Digest OfNote(std::string_view key, std::string_view value);
  // It stays as it is when the parent is renamed, or copied to another server.
  static Digest OfParent(const Digest& digest, int64_t created);
  // "team/bert@7", or a URL.
  static Digest OfParentName(std::string_view name);
};

// Both give each label once, in order.
std::vector<Digest> LabelsOf(const Metadata& metadata);
std::vector<Digest> LabelsOf(const Annotations& annotations);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_MODEL_ANNOTATIONS_H_
