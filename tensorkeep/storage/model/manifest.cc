#include "tensorkeep/storage/model/manifest.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "tensorkeep/base/digest_batch.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep {
namespace {

constexpr uint64_t kManifestFormat = 1;
constexpr size_t kChecksumBytes = 8;

// The most that one byte of a manifest becomes, in lists that grow by doubling.
constexpr uint64_t kMemoryPerByte = 48;
// What a blob of one tile and few numbers takes, apart from its text and
// chunks.
constexpr uint64_t kMemoryPerPlainBlob = 2 * sizeof(BlobEntry) + 256;
constexpr size_t kMaxPlainRank = 8;
constexpr size_t kMaxMeasuredBytes = 1 << 20;

bool IsPlainBlob(const BlobEntry& blob) {
  return blob.tiles.size() == 1 && blob.spec.lod.empty() &&
         !blob.spec.quantization &&
         std::max({blob.spec.shape.size(), blob.tiles.front().box.start.size(),
                   blob.tiles.front().box.shape.size()}) <= kMaxPlainRank;
}

template <typename T>
void WriteOptional(const std::optional<T>& value, RecordWriter& out) {
  out.Uint(value.has_value() ? 1 : 0);
  if (value) out.Int(*value);
}

template <typename T>
void ReadOptional(RecordReader& in, std::optional<T>& value) {
  if (in.Uint() != 0) value = static_cast<T>(in.Int());
}

size_t CountUpTo(RecordReader& in, size_t limit) {
  const size_t count = in.Count();
  if (count <= limit) return count;
  in.Fail();
  return 0;
}

// A list grows only as its items turn out to be there.
template <typename T, typename ReadOne>
void ReadEach(RecordReader& in, std::vector<T>& items, const ReadOne& read) {
  for (size_t left = in.Count(); left > 0 && in.ok(); --left) {
    read(items.emplace_back());
  }
  items.shrink_to_fit();
}

// All of a spec but its name and origin: the part that a digest covers.
void WriteDescriptor(const BlobSpec& spec, RecordWriter& out) {
  out.Uint(static_cast<uint64_t>(spec.kind));
  out.Uint(spec.bytes);
  out.Text(spec.is_tensor() ? NameOf(spec.dtype) : spec.type_name);
  out.Uints(spec.shape);
  out.Uint(spec.lod.size());
  for (const auto& level : spec.lod) out.Uints(level);
  out.Uint(spec.quantization ? 1 : 0);
  if (const auto& q = spec.quantization) {
    WriteOptional(q->axis, out);
    out.Uint(q->scales.size());
    for (size_t i = 0; i < q->scales.size(); ++i) {
      out.Fixed(std::bit_cast<uint64_t>(q->scales[i]));
      out.Int(q->zero_points[i]);
    }
  }
}

void ReadDescriptor(RecordReader& in, BlobSpec& spec) {
  spec.kind = static_cast<BlobKind>(in.Uint());
  spec.bytes = in.Uint();
  if (!spec.is_tensor()) {
    spec.type_name = in.Text();
  } else if (const absl::StatusOr<DType> dtype = ParseDType(in.Text());
             dtype.ok()) {
    spec.dtype = *dtype;
  } else {
    in.Fail();
  }
  spec.shape = in.Uints();
  spec.lod.resize(CountUpTo(in, kMaxLodLevels));
  for (auto& level : spec.lod) level = in.Uints();
  if (in.Uint() != 0) {
    Quantization& q = spec.quantization.emplace();
    ReadOptional(in, q.axis);
    for (size_t left = in.Count(); left > 0 && in.ok(); --left) {
      q.scales.push_back(std::bit_cast<double>(in.Fixed()));
      q.zero_points.push_back(static_cast<int32_t>(in.Int()));
    }
  }
}

void WriteItem(const ChunkRef& chunk, RecordWriter& out) {
  out.Hash(chunk.hash);
  out.Uint(chunk.size);
  out.Fixed(chunk.checksum);
}

void ReadItem(RecordReader& in, ChunkRef& chunk) {
  chunk = {in.Hash(), static_cast<uint32_t>(in.Uint()), in.Fixed()};
}

void WriteItem(uint32_t index, RecordWriter& out) { out.Uint(index); }
void ReadItem(RecordReader& in, uint32_t& index) { index = in.Uint(); }

void WriteItem(const Extent& extent, RecordWriter& out) {
  out.Uint(extent.blob ? uint64_t{*extent.blob} + 1 : 0);
  if (!extent.blob) return WriteItem(extent.literal, out);
  out.Uint(extent.blob_offset);
  out.Uint(extent.size);
}

void ReadItem(RecordReader& in, Extent& extent) {
  if (const uint64_t blob = in.Uint(); blob != 0) {
    extent = {.blob = blob - 1, .blob_offset = in.Uint(), .size = in.Uint()};
  } else {
    ReadItem(in, extent.literal);
    extent.size = extent.literal.size;
  }
}

template <typename T>
void WriteList(const std::vector<T>& items, RecordWriter& out) {
  out.Uint(items.size());
  for (const T& item : items) WriteItem(item, out);
}

template <typename T>
void ReadList(RecordReader& in, std::vector<T>& items) {
  ReadEach(in, items, [&](T& item) { ReadItem(in, item); });
}

void DigestFile(const Manifest& manifest, const FileEntry& file,
                RecordWriter& out) {
  out.Text(file.path);
  out.Uint(file.extents.size());
  for (const Extent& extent : file.extents) {
    out.Uint(extent.size);
    out.Uint(extent.blob ? 1 : 0);
    if (extent.blob) {
      const BlobEntry& blob = manifest.blobs[*extent.blob];
      out.Text(blob.spec.name);
      out.Hash(DigestOf(blob));
      out.Uint(extent.blob_offset);
    } else {
      out.Hash(extent.literal.hash);
    }
  }
}

}  // namespace

std::vector<ChunkRef> ChunkRef::OfEach(std::span<const Bytes> chunks) {
  std::vector<std::string_view> views(chunks.size());
  std::ranges::transform(chunks, views.begin(), &Bytes::view);
  std::vector<ChunkRef> refs;
  for (const Digest& hash : DigestsOf(views)) {
    const Bytes& bytes = chunks[refs.size()];
    const std::optional<uint64_t> checksum = bytes.checksum();
    refs.push_back({hash, static_cast<uint32_t>(bytes.size()),
                    checksum ? *checksum : Checksum(bytes.view())});
  }
  return refs;
}

const SetEntry* Manifest::direct_set() const {
  return !sets.empty() && sets.front().name == kDirectSet ? &sets.front()
                                                          : nullptr;
}

const FileEntry* Manifest::FindFile(std::string_view path) const {
  const auto file = std::ranges::lower_bound(files, path, {}, &FileEntry::path);
  return file != files.end() && file->path == path ? &*file : nullptr;
}

uint64_t Manifest::Size() const {
  uint64_t size = direct_set() == nullptr ? 0 : SizeOf(*direct_set());
  for (const FileEntry& file : files) size += file.size;
  return size;
}

uint64_t Manifest::SizeOf(const SetEntry& set) const {
  uint64_t size = 0;
  for (const uint32_t blob : set.blobs) size += blobs[blob].spec.bytes;
  return size;
}

void Manifest::ForEachChunk(
    absl::FunctionRef<void(const ChunkRef&)> visit) const {
  for (const BlobEntry& blob : blobs) {
    for (const Tile& tile : blob.tiles) {
      std::ranges::for_each(tile.chunks, visit);
    }
  }
  for (const FileEntry& file : files) {
    for (const Extent& extent : file.extents) {
      if (!extent.blob) visit(extent.literal);
    }
  }
}

Digest DigestOf(const BlobEntry& blob) {
  RecordWriter out;
  out.Text("tensorkeep.blob.1");
  WriteDescriptor(blob.spec, out);
  out.Uint(blob.tiles.size());
  for (const Tile& tile : blob.tiles) {
    out.Uints(tile.box.start);
    out.Uints(tile.box.shape);
    out.Uint(tile.chunks.size());
    for (const ChunkRef& chunk : tile.chunks) out.Hash(chunk.hash);
  }
  return Digest::Of(out.bytes());
}

Digest DigestOf(const Manifest& manifest) {
  // Sorted, so that the order in which writers declared them does not count.
  std::vector<std::pair<std::string_view, uint32_t>> direct;
  if (const SetEntry* set = manifest.direct_set()) {
    for (const uint32_t blob : set->blobs) {
      direct.emplace_back(manifest.blobs[blob].spec.name, blob);
    }
  }
  std::ranges::sort(direct);

  RecordWriter out;
  out.Text("tensorkeep.version.1");
  out.Map(manifest.metadata);
  out.Uint(direct.size());
  for (const auto& [name, blob] : direct) {
    out.Text(name);
    out.Hash(DigestOf(manifest.blobs[blob]));
  }
  out.Uint(manifest.files.size());
  for (const FileEntry& file : manifest.files) DigestFile(manifest, file, out);
  return Digest::Of(out.bytes());
}

void WriteSpec(const BlobSpec& spec, RecordWriter& out) {
  out.Text(spec.name);
  WriteDescriptor(spec, out);
  out.Uint(spec.origin ? 1 : 0);
  if (const auto& origin = spec.origin) {
    out.Text(origin->type);
    WriteOptional(origin->id, out);
    WriteOptional(origin->numa_node, out);
    out.Text(origin->host);
  }
}

BlobSpec ReadSpec(RecordReader& in) {
  BlobSpec spec{.name = std::string(in.Text())};
  ReadDescriptor(in, spec);
  if (in.Uint() != 0) {
    Origin& origin = spec.origin.emplace();
    origin.type = in.Text();
    ReadOptional(in, origin.id);
    ReadOptional(in, origin.numa_node);
    origin.host = in.Text();
  }
  return spec;
}

void WriteBlob(const BlobEntry& blob, RecordWriter& out) {
  WriteSpec(blob.spec, out);
  out.Uint(blob.tiles.size());
  for (const Tile& tile : blob.tiles) {
    out.Uints(tile.box.start);
    out.Uints(tile.box.shape);
    WriteList(tile.chunks, out);
  }
}

void ReadBlob(RecordReader& in, BlobEntry& blob) {
  blob.spec = ReadSpec(in);
  ReadEach(in, blob.tiles, [&](Tile& tile) {
    tile.box = {in.Uints(), in.Uints()};
    ReadList(in, tile.chunks);
  });
}

std::string EncodeManifest(const Manifest& manifest) {
  RecordWriter out;
  out.Uint(kManifestFormat);
  out.Map(manifest.metadata);
  out.Uint(manifest.blobs.size());
  for (const BlobEntry& blob : manifest.blobs) WriteBlob(blob, out);
  out.Uint(manifest.files.size());
  for (const FileEntry& file : manifest.files) {
    out.Text(file.path);
    out.Uint(file.size);
    out.Text(file.format);
    out.Text(file.notice);
    WriteList(file.extents, out);
  }
  out.Uint(manifest.sets.size());
  for (const SetEntry& set : manifest.sets) {
    out.Text(set.name);
    out.Text(set.format);
    out.Map(set.metadata);
    WriteList(set.blobs, out);
    WriteList(set.files, out);
  }
  out.Fixed(Checksum(out.bytes()));
  return std::move(out).Take();
}

Metadata PeekMetadata(std::string_view start) {
  RecordReader in(start);
  in.Uint();  // The format.
  return in.Map();
}

absl::StatusOr<Manifest> DecodeManifest(std::string_view bytes) {
  const std::string_view body =
      bytes.substr(0, bytes.size() - std::min(bytes.size(), kChecksumBytes));
  if (RecordReader(bytes.substr(body.size())).Fixed() != Checksum(body)) {
    return Error(Reason::kDamagedData, "its manifest fails its checksum");
  }
  RecordReader in(body);
  if (const uint64_t format = in.Uint(); format > kManifestFormat) {
    return Error(Reason::kNewerFormat,
                 "its manifest has format {}, and this server knows up to {}",
                 format, kManifestFormat);
  }
  Manifest manifest{.metadata = in.Map()};
  ReadEach(in, manifest.blobs, [&](BlobEntry& blob) { ReadBlob(in, blob); });
  ReadEach(in, manifest.files, [&](FileEntry& file) {
    file.path = in.Text();
    file.size = in.Uint();
    file.format = in.Text();
    file.notice = in.Text();
    ReadList(in, file.extents);
  });
  ReadEach(in, manifest.sets, [&](SetEntry& set) {
    set.name = in.Text();
    set.format = in.Text();
    set.metadata = in.Map();
    ReadList(in, set.blobs);
    ReadList(in, set.files);
  });
  if (!in.done()) {
    return Error(Reason::kDamagedData, "its manifest is malformed");
  }
  return manifest;
}

// Real manifests take a fifth of the worst case, and are mostly blobs. So each
// blob that is short is decoded alone, and looked at.
uint64_t MemoryToDecode(std::string_view bytes) {
  uint64_t memory = 0;
  const auto measure = [&](absl::FunctionRef<bool(RecordReader&)> is_plain) {
    const std::string_view window = bytes.substr(0, kMaxMeasuredBytes);
    RecordReader in(window);
    const bool plain = is_plain(in);
    if (!in.ok()) return false;
    const uint64_t size = window.size() - in.rest().size();
    memory += plain ? kMemoryPerPlainBlob + 3 * size : kMemoryPerByte * size;
    bytes.remove_prefix(size);
    return true;
  };
  uint64_t blobs = 0;
  bool more = measure([&](RecordReader& in) {
    in.Uint();
    in.Map();
    blobs = in.Uint();
    return false;
  });
  for (; more && blobs > 0; --blobs) {
    more = measure([](RecordReader& in) {
      BlobEntry blob;
      ReadBlob(in, blob);
      return IsPlainBlob(blob);
    });
  }
  return memory + kMemoryPerByte * bytes.size();
}

uint64_t MemoryToMeasure(size_t size) {
  return kMemoryPerByte * std::min(size, kMaxMeasuredBytes);
}

}  // namespace tensorkeep
