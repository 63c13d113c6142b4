// Folders as torch.distributed.checkpoint writes them, sound or not.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_PYTORCH_DCP_FILES_H_
#define TENSORKEEP_TESTS_SERIALIZERS_PYTORCH_DCP_FILES_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "tests/serializers/memory_io.h"
#include "tests/serializers/pytorch/checkpoints.h"

namespace tensorkeep::pytorch {

struct TestItem {
  std::string name;
  int rank = 0;
  std::vector<int64_t> start;
  std::string checkpoint;
};

// Of uint8, with two dimensions.
inline std::string ShardFile(int64_t rows, int64_t columns,
                             const std::string& bytes) {
  return ZipCheckpoint(View(Storage("0"), 0, {rows, columns}, {columns, 1}),
                       {bytes});
}

// An item whose name is not in `shapes` is no tensor.
inline Folder DcpFolder(
    const std::map<std::string, std::vector<int64_t>>& shapes,
    const std::vector<TestItem>& items) {
  const std::string module = "torch.distributed.checkpoint.metadata";
  Folder folder;
  std::map<std::string, std::string> described;
  std::string places;
  for (const auto& [name, rank, start, checkpoint] : items) {
    const std::string path = fmt::format("__{}_0.distcp", rank);
    described[name] =
        shapes.contains(name)
            ? Instance(
                  module, "TensorStorageMetadata",
                  {{"size", Call("torch", "Size", {Ints(shapes.at(name))})}})
            : Instance(module, "BytesStorageMetadata", {});
    places += Instance(module, "MetadataIndex",
                       {{"fqn", Str(name)}, {"offset", Ints(start)}});
    places += Instance("filesystem", "_StorageInfo",
                       {{"relative_path", Str(path)},
                        {"offset", Int(std::ssize(folder[path]))},
                        {"length", Int(std::ssize(checkpoint))}});
    folder[path] += checkpoint;
  }
  folder[".metadata"] = Pickled(Instance(
      module, "Metadata",
      {{"state_dict_metadata", Dict({described.begin(), described.end()})},
       {"storage_data", "}(" + places + "u"}}));
  return folder;
}

// The second shard of "w" is transposed.
inline Folder SampleDcpFolder() {
  return DcpFolder(
      {{"w", {2, 3}}},
      {{"w", 0, {0, 0}, ShardFile(2, 1, "ad")},
       {"w",
        1,
        {0, 1},
        ZipCheckpoint(View(Storage("0"), 0, {2, 2}, {1, 2}), {"becf"})},
       {"step", 0, {}, ZipCheckpoint(Int(7), {})}});
}

}  // namespace tensorkeep::pytorch

#endif  // TENSORKEEP_TESTS_SERIALIZERS_PYTORCH_DCP_FILES_H_
