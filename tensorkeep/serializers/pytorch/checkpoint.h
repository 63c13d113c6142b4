// The two containers of torch.save: a pickle, and the storages that it names.

#ifndef TENSORKEEP_SERIALIZERS_PYTORCH_CHECKPOINT_H_
#define TENSORKEEP_SERIALIZERS_PYTORCH_CHECKPOINT_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include <memory>
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tensorkeep/serializers/pytorch/pickle.h"
#include "tensorkeep/serializers/serializer.h"
#include "tensorkeep/serializers/zip/directory.h"

namespace tensorkeep::pytorch {

// Of the files in which torch.distributed.checkpoint puts many in a row.
inline constexpr std::string_view kRankExtension = ".distcp";

struct Checkpoint {
  Pickle pickle;
  zip::Entry pickled;  // What the ranges of its values count from.

  // By key. The older form is no zip, but its parts lie as stored members do.
  std::map<std::string, zip::Entry, std::less<>> storages;
  bool big_endian = false;
  uint64_t stray_bytes = 0;  // After the end of the older form.

  // TorchScript keeps the tensors that its code names apart from its modules.
  std::unique_ptr<Checkpoint> constants;
};

// How a pickle refers to a storage. Its views point into the pickle.
struct StorageRef {
  DType dtype = DType::kUint8;
  std::string_view key;
  std::string_view device;  // "cpu", "cuda:0".
  uint64_t count = 0;       // Of elements, as is `first`.
  uint64_t first = 0;       // Before PyTorch 0.4, it could refer to a part.
};

// Fails as Serializer::Decode does, unless `value` is such a reference.
absl::StatusOr<StorageRef> ReadStorageRef(const Value& value);

// Judges the first bytes of a file, and its name.
Match RecognizeCheckpoint(std::string_view path, std::string_view probe);

// Implements Serializer::Plan. Only the older form tells at its start where its
// storages lie. What is wrong with a file is left for ReadCheckpoint to find.
absl::StatusOr<FilePlan> PlanCheckpoint(uint64_t size, std::string_view head,
                                        DecodeSink& sink);

// Fills an empty `checkpoint`. Fails as Serializer::Decode does.
absl::Status ReadCheckpoint(Source& file, Heap& heap, Checkpoint& checkpoint);

// Shows `take` each pickle that torch.load would run for the file, or the one
// that the file is. Fails as Serializer::Decode does.
absl::Status ForEachPickle(Source& file, Heap& heap,
                           absl::FunctionRef<void(const Pickle&)> take);

}  // namespace tensorkeep::pytorch

#endif  // TENSORKEEP_SERIALIZERS_PYTORCH_CHECKPOINT_H_
