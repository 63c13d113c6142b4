#include "tensorkeep/serializers/pytorch/dcp_index.h"

#include <algorithm>
#include <map>
#include <tuple>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/serializers/pytorch/roles.h"

namespace tensorkeep::pytorch {
namespace {

constexpr uint64_t kMemoryPerItem = 512;

// Each of the index's classes has a handful of fields.
constexpr size_t kMaxFields = 64;

absl::Status StrangeIndex() {
  return Error(Reason::kUnsupportedContent,
               "it is not an index as FileSystemWriter makes one");
}

// An attribute of an object; None if there is none.
const Value& FieldOf(const Value& object, std::string_view name) {
  static const Value* const kNone = new Value;
  const bool has_fields =
      object.state != nullptr && object.state->items.size() <= 2 * kMaxFields;
  const Value* found = has_fields ? object.state->Find(name) : nullptr;
  return found == nullptr ? *kNone : Unwrapped(*found);
}

absl::StatusOr<Shape> ShapeOfField(const Value& tuple) {
  if (tuple.items.size() > kMaxRank) return StrangeIndex();
  Shape shape;
  for (const Value* size : tuple.items) {
    if (!size->is_count()) return StrangeIndex();
    shape.push_back(size->integer);
  }
  return shape;
}

absl::StatusOr<DcpItem> ReadItem(const Value& key, const Value& place) {
  const Value& file = FieldOf(place, "relative_path");
  const Value& offset = FieldOf(place, "offset");
  const Value& length = FieldOf(place, "length");
  if (file.kind != Value::Kind::kString || file.text.size() > kMaxPathBytes ||
      !offset.is_count() || !length.is_count())
    return StrangeIndex();
  DcpItem item{file.text,
               {static_cast<uint64_t>(offset.integer),
                static_cast<uint64_t>(length.integer)},
               !FieldOf(place, "transform_descriptors").items.empty()};
  TK_ASSIGN_OR_RETURN(item.start, ShapeOfField(FieldOf(key, "offset")));
  return item;
}

}  // namespace

bool IsDcpIndex(std::string_view probe) {
  return probe.starts_with('\x80') &&
         probe.substr(0, 64).find("checkpoint.metadata") !=
             std::string_view::npos;
}

absl::StatusOr<std::vector<DcpEntry>> ReadDcpIndex(const Pickle& pickle,
                                                   Heap& heap) {
  const Value& described = FieldOf(*pickle.root, "state_dict_metadata");
  const Value& stored = FieldOf(*pickle.root, "storage_data");
  if (described.kind != Value::Kind::kDict || stored.kind != Value::Kind::kDict)
    return StrangeIndex();
  std::vector<DcpEntry> entries;
  std::map<std::string_view, size_t> by_name;
  for (size_t i = 0; i + 1 < described.items.size(); i += 2) {
    const std::string_view name = described.items[i]->text;
    if (described.items[i]->kind != Value::Kind::kString ||
        !by_name.emplace(name, entries.size()).second)
      return StrangeIndex();
    DcpEntry& entry = entries.emplace_back(DcpEntry{name});
    const Value& size = FieldOf(*described.items[i + 1], "size");
    if (size.is_sequence()) {
      TK_ASSIGN_OR_RETURN(entry.shape, ShapeOfField(size));
    }
    TK_RETURN_IF_ERROR(
        heap.Take(kMemoryPerItem + size.items.size() * sizeof(uint64_t)));
  }
  for (size_t i = 0; i + 1 < stored.items.size(); i += 2) {
    const auto found = by_name.find(FieldOf(*stored.items[i], "fqn").text);
    if (found == by_name.end()) return StrangeIndex();
    TK_ASSIGN_OR_RETURN(DcpItem item,
                        ReadItem(*stored.items[i], *stored.items[i + 1]));
    TK_RETURN_IF_ERROR(
        heap.Take(kMemoryPerItem + item.start.size() * sizeof(uint64_t)));
    entries[found->second].items.push_back(std::move(item));
  }
  return entries;
}

RankFiles::RankFiles(std::string_view index_path, DecodeContext& context)
    : folder_(FolderOf(index_path)), context_(context) {}

absl::StatusOr<RangeSource> RankFiles::Open(const DcpItem& item) {
  if (const std::string path = PathOf(item);
      open_ == nullptr || path != open_path_) {
    open_path_ = path;
    open_ = context_.OpenOther(path);
    if (open_ == nullptr)
      return Error(Reason::kMissingShard, "shard {} is missing", Quote(path));
    if (seen_.insert(path).second) total_bytes_ += open_->size();
  }
  if (item.range.end() > open_->size()) {
    return Error(Reason::kDamagedFile,
                 "{} is truncated: it has {} of at least {} bytes",
                 Quote(open_path_), open_->size(), item.range.end());
  }
  return RangeSource(*open_, item.range.offset, item.range.size);
}

absl::StatusOr<std::vector<std::pair<const DcpEntry*, const DcpItem*>>>
InFileOrder(std::span<const DcpEntry> entries) {
  std::vector<std::pair<const DcpEntry*, const DcpItem*>> all;
  for (const DcpEntry& entry : entries) {
    for (const DcpItem& item : entry.items) all.emplace_back(&entry, &item);
  }
  std::ranges::sort(all, {}, [](const auto& one) {
    return std::tie(one.second->file, one.second->range.offset,
                    one.second->range.size);
  });
  const auto overlap =
      std::ranges::adjacent_find(all, [](const auto& a, const auto& b) {
        return a.second->file == b.second->file &&
               a.second->range.end() > b.second->range.offset;
      });
  if (overlap == all.end()) return all;
  return Error(Reason::kDamagedFile, "it puts two items at offset {} of {}",
               overlap->second->range.offset, Quote(overlap->second->file));
}

}  // namespace tensorkeep::pytorch
