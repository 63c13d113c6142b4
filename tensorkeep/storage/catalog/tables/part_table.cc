#include "tensorkeep/storage/catalog/tables/part_table.h"

#include <algorithm>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/tensor/box_copy.h"

namespace tensorkeep {
namespace {

constexpr size_t kMaxFormatOptionBytes = 16 * kKiB;

std::string DeclarationOf(const Part& part) {
  RecordWriter out;
  if (const auto& file = part.file) {
    out.Text(file->path());
    out.Uint(file->size());
    out.Text(file->format());
    out.Map({file->format_options().begin(), file->format_options().end()});
    out.Uint(file->no_decode() ? 1 : 0);
  } else {
    WriteSpec(part.blob, out);
    out.Uints(part.tile.start);
    out.Uints(part.tile.shape);
  }
  return std::move(out).Take();
}

v1::FileSpec ReadFileSpec(RecordReader& in) {
  v1::FileSpec file;
  file.set_path(std::string(in.Text()));
  file.set_size(in.Uint());
  file.set_format(std::string(in.Text()));
  const Metadata options = in.Map();
  file.mutable_format_options()->insert(options.begin(), options.end());
  file.set_no_decode(in.Uint() != 0);
  return file;
}

// No folder could hold both "a" and "a/b".
absl::Status RefuseFolderClash(Transaction& txn, int64_t upload,
                               const std::string& path) {
  const auto any_between = [&](const std::string& first,
                               const std::string& end) {
    return txn.Exists(
        "SELECT 1 FROM parts WHERE upload = ?1 AND key >= ?2 AND key < ?3 "
        "LIMIT 1",
        {upload, Binary{FileKey(first)}, Binary{FileKey(end)}});
  };
  bool clash = any_between(path + '/', path + static_cast<char>('/' + 1));
  for (size_t slash = path.find('/'); slash != std::string::npos;
       slash = path.find('/', slash + 1)) {
    clash = clash ||
            any_between(path.substr(0, slash), path.substr(0, slash) + '\x01');
  }
  if (!clash) return absl::OkStatus();
  return Error(Reason::kInvalidName,
               "file path {} makes one name both a file and a folder",
               Quote(path));
}

}  // namespace

absl::StatusOr<Part> Part::ForFile(const v1::FileSpec& file) {
  TK_RETURN_IF_ERROR(ValidateFilePath(file.path()));
  if (file.size() > kMaxPartBytes ||
      file.ByteSizeLong() > kMaxFormatOptionBytes) {
    return Error(Reason::kLimitExceeded,
                 "file {} is above the limit of {}, or its options above {}",
                 Quote(file.path()), FormatBytes(kMaxPartBytes),
                 FormatBytes(kMaxFormatOptionBytes));
  }
  return Part{.size = file.size(), .file = file};
}

absl::StatusOr<Part> Part::ForBlob(const v1::BlobInfo& blob) {
  Part part;
  TK_ASSIGN_OR_RETURN(part.blob, FromProto(blob.spec()));
  const Box whole = Box::Whole(part.blob.shape);
  part.tile = blob.has_tile() ? FromProto(blob.tile()) : whole;
  part.size = part.blob.bytes;
  if (part.tile != whole) {
    TK_ASSIGN_OR_RETURN(const BlobSpec tile, part.blob.OfBox(part.tile));
    TK_RETURN_IF_ERROR(
        About("blob", tile.name,
              BoxCopy::Plan(tile.dtype, part.tile, whole).status()));
    part.size = tile.bytes;
    if (part.blob.bytes == 0) part.tile = whole;
  }
  return part;
}

absl::StatusOr<Part> Part::From(const Row& row) {
  Part part{.number = row.Int(1), .size = row.Uint(3)};
  RecordReader declaration(row.View(4));
  if (row.View(2).starts_with(FileKey(""))) {
    part.file = ReadFileSpec(declaration);
  } else {
    part.blob = ReadSpec(declaration);
    part.tile = {declaration.Uints(), declaration.Uints()};
  }
  if (!declaration.done()) {
    return Error(Reason::kDamagedData, "the record of an upload is damaged");
  }
  for (RecordReader plan(row.View(5)); plan.ok() && !plan.done();) {
    const uint64_t end = std::min(plan.Uint(), part.size);
    part.cuts.ExtendTo(end,
                       std::clamp<uint64_t>(plan.Uint(), 1, kMaxChunkBytes));
    part.has_saved_cuts = true;
  }
  part.cuts.ExtendTo(part.size, ChunkBytes(part.blob.dtype));
  return part;
}

std::string Part::Key() const {
  return file ? FileKey(file->path()) : BlobKey(blob.name, tile.start);
}

std::string Part::Label() const {
  if (file) return "file " + Quote(file->path());
  if (tile.shape == blob.shape) return "blob " + Quote(blob.name);
  return fmt::format("tile {} of blob {}", FormatShape(tile.start),
                     Quote(blob.name));
}

std::string FileKey(std::string_view path) { return fmt::format("f{}", path); }

std::string BlobKey(std::string_view name, const Shape& tile_start) {
  RecordWriter key;
  key.Raw("b");
  key.Text(name);
  if (tile_start != Shape(tile_start.size())) key.Uints(tile_start);
  return std::move(key).Take();
}

absl::StatusOr<int64_t> AddPart(Transaction& txn, UploadRow& upload,
                                const Part& part) {
  const std::string key = part.Key();
  const std::string declaration = DeclarationOf(part);
  if (txn.Change(
          "INSERT INTO parts VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT "
          "DO NOTHING",
          {upload.id, upload.part_count, Binary{key}, part.size,
           Binary{declaration}, Binary{}}) == 0) {
    if (txn.Int("SELECT 1 FROM parts WHERE upload = ?1 AND key = ?2 AND "
                "declaration = ?3",
                {upload.id, Binary{key}, Binary{declaration}})) {
      return 0;
    }
    // A stream that broke between a blob and its LoD left the blob without it.
    Part bare = part;
    bare.blob.lod.clear();
    const std::string earlier = DeclarationOf(bare);
    if (txn.Change(
            "UPDATE parts SET declaration = ?4 WHERE upload = ?1 AND key = "
            "?2 AND declaration = ?3",
            {upload.id, Binary{key}, Binary{earlier}, Binary{declaration}}) ==
        1) {
      return std::ssize(declaration) - std::ssize(earlier);
    }
    return Error(Reason::kInvalidRequest, "{} is declared twice, differently",
                 part.Label());
  }
  if (++upload.part_count > kMaxPartsPerVersion) {
    return Error(Reason::kLimitExceeded,
                 "a version has at most {} files, blobs and tiles",
                 kMaxPartsPerVersion);
  }
  upload.size += part.size;
  if (part.file) {
    TK_RETURN_IF_ERROR(RefuseFolderClash(txn, upload.id, part.file->path()));
  }
  return kPartRecordBytes + std::ssize(key) + std::ssize(declaration);
}

absl::StatusOr<std::optional<Part>> FindPart(Transaction& txn, int64_t upload,
                                             const std::string& key) {
  absl::StatusOr<std::optional<Part>> part = std::nullopt;
  txn.Each("SELECT * FROM parts WHERE upload = ?1 AND key = ?2",
           {upload, Binary{key}},
           [&](const Row& row) { part = Part::From(row); });
  return part;
}

absl::StatusOr<Part> PartWithNumber(Transaction& txn, int64_t upload,
                                    uint64_t number) {
  absl::StatusOr<Part> part = Part();
  txn.Each("SELECT * FROM parts WHERE upload = ?1 AND number = ?2",
           {upload, number}, [&](const Row& row) { part = Part::From(row); });
  return part;
}

absl::Status ForEachPart(Transaction& txn, int64_t upload,
                         absl::FunctionRef<void(Part)> visit) {
  absl::Status status;
  txn.Each("SELECT * FROM parts WHERE upload = ?1 ORDER BY number", {upload},
           [&](const Row& row) {
             absl::StatusOr<Part> part = Part::From(row);
             status.Update(part.status());
             if (part.ok()) visit(*std::move(part));
           });
  return status;
}

int64_t SizeOfDeclarations(Transaction& txn, int64_t upload) {
  return txn.IntOrZero(
      "SELECT sum(length(declaration) + length(plan)) FROM parts "
      "WHERE upload = ?1",
      {upload});
}

int64_t SaveCuts(Transaction& txn, int64_t upload, int64_t part,
                 const CutPlan& cuts) {
  RecordWriter plan;
  for (const CutPlan::Segment& segment : cuts.segments()) {
    plan.Uint(segment.end);
    plan.Uint(segment.chunk_bytes);
  }
  const std::optional<int64_t> earlier = txn.Int(
      "SELECT length(plan) FROM parts WHERE upload = ?1 AND number = ?2",
      {upload, part});
  if (!earlier) return 0;
  txn.Run("UPDATE parts SET plan = ?3 WHERE upload = ?1 AND number = ?2",
          {upload, part, Binary{plan.bytes()}});
  return std::ssize(plan.bytes()) - *earlier;
}

int64_t AddPiece(Transaction& txn, int64_t upload, int64_t part,
                 const Piece& piece) {
  const int64_t added = txn.Change(
      "INSERT INTO pieces VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO "
      "NOTHING",
      {upload, part, piece.offset, piece.chunk.hash, piece.chunk.size,
       piece.chunk.checksum});
  return added * kPieceRecordBytes;
}

std::vector<Piece> PiecesOf(Transaction& txn, int64_t upload, int64_t part) {
  std::vector<Piece> pieces;
  txn.Each(
      "SELECT part_offset, hash, size, checksum FROM pieces WHERE upload = ?1 "
      "AND part = ?2 ORDER BY part_offset",
      {upload, part}, [&](const Row& row) {
        pieces.push_back(
            {row.Uint(0),
             {row.Hash(1), static_cast<uint32_t>(row.Int(2)), row.Uint(3)}});
      });
  return pieces;
}

int64_t CountPieces(Transaction& txn, int64_t upload) {
  return txn.IntOrZero("SELECT count(*) FROM pieces WHERE upload = ?1",
                       {upload});
}

uint64_t CoveredSize(Transaction& txn, int64_t upload) {
  uint64_t size = 0;
  int64_t part = -1;
  uint64_t covered = 0;
  txn.Each(
      "SELECT part, part_offset, part_offset + size FROM pieces "
      "WHERE upload = ?1 ORDER BY part, part_offset",
      {upload}, [&](const Row& row) {
        if (std::exchange(part, row.Int(0)) != row.Int(0)) covered = 0;
        const uint64_t end = std::max(covered, row.Uint(2));
        size += end - std::max(covered, row.Uint(1));
        covered = end;
      });
  return size;
}

void ForEachGap(const std::vector<Piece>& pieces, uint64_t size,
                absl::FunctionRef<void(uint64_t start, uint64_t end)> visit) {
  uint64_t covered = 0;
  for (const Piece& piece : pieces) {
    if (piece.offset > covered) visit(covered, piece.offset);
    covered = std::max(covered, piece.end());
  }
  if (covered < size) visit(covered, size);
}

void DropParts(Transaction& txn, int64_t upload) {
  txn.Run("DELETE FROM parts WHERE upload = ?1", {upload});
  txn.Run("DELETE FROM pieces WHERE upload = ?1", {upload});
  RefundUpload(txn, upload);
}

}  // namespace tensorkeep
