// The file .metadata of torch.distributed.checkpoint, which says where the
// ranks have put each shard. Every item there is a checkpoint of torch.save.

#ifndef TENSORKEEP_SERIALIZERS_PYTORCH_DCP_INDEX_H_
#define TENSORKEEP_SERIALIZERS_PYTORCH_DCP_INDEX_H_

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include "absl/status/statusor.h"
#include "tensorkeep/serializers/pytorch/pickle.h"
#include "tensorkeep/tensor/shape.h"

namespace tensorkeep::pytorch {

inline constexpr std::string_view kIndexName = ".metadata";

struct DcpItem {
  std::string_view file;  // Beside the index.
  FileRange range;
  bool transformed = false;  // By an extension, such as compression.
  Shape start;               // Of a shard, in its tensor.
};

struct DcpEntry {
  std::string_view name;
  // Of a tensor, whose items are its shards. Any other value has one item.
  std::optional<Shape> shape;
  std::vector<DcpItem> items;
};

bool IsDcpIndex(std::string_view probe);

// The result points into `pickle`. Fails as Serializer::Decode does.
absl::StatusOr<std::vector<DcpEntry>> ReadDcpIndex(const Pickle& pickle,
                                                   Heap& heap);

// The files of the ranks. Not thread-safe.
class RankFiles {
 public:
  // It borrows `context`.
  RankFiles(std::string_view index_path, DecodeContext& context);

  std::string PathOf(const DcpItem& item) const {
    return folder_ + std::string(item.file);
  }

  // The bytes of the item, until the next call. kMissingShard, or kDamagedFile.
  absl::StatusOr<RangeSource> Open(const DcpItem& item);

  // Of the files that it has opened.
  uint64_t total_bytes() const { return total_bytes_; }

 private:
  const std::string folder_;
  DecodeContext& context_;
  std::string open_path_;
  std::unique_ptr<Source> open_;
  std::set<std::string> seen_;
  uint64_t total_bytes_ = 0;
};

// Every item, in the order of the files. kDamagedFile if two overlap.
absl::StatusOr<std::vector<std::pair<const DcpEntry*, const DcpItem*>>>
InFileOrder(std::span<const DcpEntry> entries);

}  // namespace tensorkeep::pytorch

#endif  // TENSORKEEP_SERIALIZERS_PYTORCH_DCP_INDEX_H_
