// The two containers of torch.save: a pickle, and the storages that it names.

#ifndef TENSORKEEP_SERIALIZERS_PYTORCH_CHECKPOINT_H_
#define TENSORKEEP_SERIALIZERS_PYTORCH_CHECKPOINT_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorkeep/serializers/pytorch/pickle.h"
#include "tensorkeep/serializers/serializer.h"
#include "tensorkeep/serializers/zip/directory.h"

namespace tensorkeep::pytorch {

struct Checkpoint {
  Pickle pickle;  // It has passed CheckGlobals.

  // By key. The older form is no zip, but its storages lie as stored members
  // do.
  std::map<std::string, zip::Entry, std::less<>> storages;
  bool big_endian = false;
};

// How a pickle refers to a storage. Its views point into the pickle.
struct StorageRef {
  DType dtype = DType::kUint8;
  std::string_view key;
  std::string_view device;  // "cpu", "cuda:0".
  uint64_t count = 0;       // Of elements, as is `first`.
  uint64_t first = 0;       // Before PyTorch 0.4, it could refer to a part.
};

// kDamagedFile unless `value` is such a reference.
absl::StatusOr<StorageRef> ReadStorageRef(const Value& value);

// Judges the first bytes of a file, and its name.
Match RecognizeCheckpoint(std::string_view path, std::string_view probe);

// Implements Serializer::Plan. Only the older form tells at its start where its
// storages lie. What is wrong with a file is left for ReadCheckpoint to find.
absl::StatusOr<FilePlan> PlanCheckpoint(uint64_t size, std::string_view head,
                                        DecodeSink& sink);

// Fills an empty `checkpoint`. Fails as Serializer::Decode does.
absl::Status ReadCheckpoint(Source& file, Heap& heap, DecodeSink& sink,
                            Checkpoint& checkpoint);

}  // namespace tensorkeep::pytorch

#endif  // TENSORKEEP_SERIALIZERS_PYTORCH_CHECKPOINT_H_
