// Where the serializers meet an upload: files go in, and blobs and weight sets
// come out.

#ifndef TENSORKEEP_SERVER_FORMATS_DECODER_H_
#define TENSORKEEP_SERVER_FORMATS_DECODER_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tensorkeep/serializers/registry.h"
#include "tensorkeep/server/core/metrics.h"
#include "tensorkeep/server/formats/decode_memory.h"
#include "tensorkeep/storage/ingest/upload_writer.h"
#include "tensorkeep/storage/ingest/version_builder.h"

namespace tensorkeep {

// For a version that changes some files of its parent, and so may be one step
// of a longer upload. What would fail a push is noted here instead.
struct Leniency {
  // Files that the parent had, each with its format there. One that cannot be
  // decoded is only kept.
  std::map<std::string, std::string> inherited;
  // The files not to decode, each with the reason. If a failed Decode has added
  // one, try again with a new builder.
  std::map<std::string, std::string> undecoded;
  // Why the files are not yet a whole model; empty if they are. The version
  // then gets no weight sets, so that nothing can load a part of it.
  std::string unfinished;
};

// Thread-safe. Its methods fail as the Registry's do, or for lack of memory as
// DecodeMemory does.
class Decoder {
 public:
  Decoder(const Registry& registry, DecodeMemory& memory, Metrics& metrics)
      : registry_(registry), memory_(memory), metrics_(metrics) {}

  // These two call the Registry's methods of the same names.
  absl::Status CheckDeclaration(const v1::FileSpec& file) const;
  uint64_t GuessPrimaryBytes(
      const google::protobuf::RepeatedPtrField<v1::FileSpec>& files) const;

  // Finds from a file's first bytes where to cut it into chunks.
  absl::StatusOr<HeadPlan> Plan(
      const v1::FileSpec& file, std::string_view head,
      absl::FunctionRef<absl::StatusOr<bool>(const std::string&)> is_declared);

  // Takes one round of the survey in `head`. Nullopt if the file needs none.
  std::optional<Survey> Advance(const v1::FileSpec& file,
                                const v1::FileHead& head);

  // Decodes the files of a loaded `builder` into its blobs and weight sets, and
  // returns the notices for the caller. `kept` grows by the memory that they
  // take until the commit. `leniency` is null for a push.
  absl::StatusOr<std::vector<std::string>> Decode(
      VersionBuilder& builder, Push push, DecodeMemory::Reservation& kept,
      Leniency* leniency = nullptr);

 private:
  const Registry& registry_;
  DecodeMemory& memory_;
  Metrics& metrics_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_FORMATS_DECODER_H_
