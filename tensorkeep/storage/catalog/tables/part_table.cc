#include "tensorkeep/storage/catalog/tables/part_table.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/tensor/box_copy.h"

namespace tensorkeep {
namespace {

constexpr size_t kMaxFormatOptionBytes = 16 * kKiB;
constexpr size_t kSmallPartBytes = kKiB;
constexpr size_t kSha1Bytes = 20;

std::string DeclarationOf(const Part& part) {
  RecordWriter out;
  if (const auto& file = part.file) {
    out.Text(file->path());
    out.Uint(file->size());
    out.Text(file->format());
    out.Map({file->format_options().begin(), file->format_options().end()});
    out.Uint(file->no_decode() ? 1 : 0);
    if (!file->sha256().empty() || !file->git_sha1().empty()) {
      out.Text(file->sha256());
      out.Text(file->git_sha1());
    }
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
  if (!in.done()) {
    file.set_sha256(std::string(in.Text()));
    file.set_git_sha1(std::string(in.Text()));
  }
  return file;
}

bool IsHexOrEmpty(const std::string& text, size_t bytes) {
  return text.empty() || FromHex(text).value_or("").size() == bytes;
}

// No folder could hold both "a" and "a/b".
absl::Status RefuseFolderClashes(Transaction& txn, int64_t upload,
                                 std::span<const std::string> paths) {
  struct Probe {
    const std::string* path;
    std::string first;
    std::string end;
  };
  std::vector<Probe> probes;
  absl::flat_hash_set<std::string> folders;
  for (const std::string& path : paths) {
    probes.push_back({&path, FileKey(path + '/'),
                      FileKey(path + static_cast<char>('/' + 1))});
    for (size_t slash = path.find('/'); slash != std::string::npos;
         slash = path.find('/', slash + 1)) {
      const std::string folder = FileKey(path.substr(0, slash));
      if (folders.insert(folder).second)
        probes.push_back({&path, folder, folder + '\x01'});
    }
  }
  const auto found = txn.AskForEach<int64_t>(
      "SELECT 1 FROM parts WHERE upload + 0 = ?1 AND key >= ?2 AND key < ?3 "
      "LIMIT 1",
      probes, [&](const Probe& probe) {
        return std::tuple(upload, Binary{probe.first}, Binary{probe.end});
      });
  for (size_t i = 0; i < probes.size(); ++i) {
    if (!(*found)[i]) continue;
    return Error(Reason::kInvalidName,
                 "file path {} makes one name both a file and a folder",
                 Quote(*probes[i].path));
  }
  return absl::OkStatus();
}

// Returns how much longer the declaration has become.
absl::StatusOr<int64_t> Redeclare(const Part& part, std::string& declared) {
  std::string declaration = DeclarationOf(part);
  if (declaration == declared) return 0;
  // A stream that broke between a blob and its LoD left the blob without it.
  Part bare = part;
  bare.blob.lod.clear();
  if (DeclarationOf(bare) != declared) {
    return Error(Reason::kInvalidRequest, "{} is declared twice, differently",
                 part.Label());
  }
  declared.swap(declaration);
  return std::ssize(declared) - std::ssize(declaration);
}

absl::Status VisitParts(Transaction& txn, const char* sql, SqlArgs args,
                        PartVisitor visit) {
  absl::Status status;
  txn.Each(sql, args, [&](const Row& row) {
    absl::StatusOr<Part> part = Part::From(row);
    status.Update(part.status());
    if (part.ok()) visit(*std::move(part));
  });
  return status;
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
  if (!IsHexOrEmpty(file.sha256(), Digest::kBytes) ||
      !IsHexOrEmpty(file.git_sha1(), kSha1Bytes)) {
    return Error(Reason::kInvalidRequest,
                 "file {}: sha256 takes 64 hex digits, and git_sha1 takes 40",
                 Quote(file.path()));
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

absl::StatusOr<int64_t> AddParts(Transaction& txn, UploadRow& upload,
                                 std::span<const Part> parts) {
  std::vector<std::string> keys(parts.size());
  std::ranges::transform(parts, keys.begin(), &Part::Key);
  absl::flat_hash_map<std::string_view, std::string> declared;
  if (upload.part_count > 0) {
    txn.RunForEach(
        "SELECT declaration FROM parts WHERE upload + 0 = ?1 AND key = ?2",
        keys,
        [&](const std::string& key) {
          return std::tuple(upload.id, Binary{key});
        },
        {[&](size_t run, const Row& row) {
          declared[keys[run]] = row.Text(0);
        }});
    txn.Wait();
  }

  std::vector<std::pair<size_t, uint64_t>> added;  // Each with its number.
  std::vector<size_t> changed;
  std::vector<std::string> paths;
  int64_t records = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto [entry, fresh] = declared.try_emplace(keys[i]);
    if (!fresh) {
      TK_ASSIGN_OR_RETURN(const int64_t growth,
                          Redeclare(parts[i], entry->second));
      if (growth != 0) changed.push_back(i);
      records += growth;
      continue;
    }
    entry->second = DeclarationOf(parts[i]);
    added.emplace_back(i, upload.part_count++);
    upload.size += parts[i].size;
    if (parts[i].file) paths.push_back(parts[i].file->path());
    records +=
        kPartRecordBytes + std::ssize(keys[i]) + std::ssize(entry->second);
  }
  if (upload.part_count > kMaxPartsPerVersion) {
    return Error(Reason::kLimitExceeded,
                 "a version has at most {} files, blobs and tiles",
                 kMaxPartsPerVersion);
  }

  txn.RunForEach("INSERT INTO parts VALUES (?1, ?2, ?3, ?4, ?5, ?6)", added,
                 [&](const auto& one) {
                   const auto& [i, number] = one;
                   return std::tuple(upload.id, number, Binary{keys[i]},
                                     parts[i].size, Binary{declared[keys[i]]},
                                     Binary{});
                 });
  txn.RunForEach(
      "UPDATE parts SET declaration = ?3 WHERE upload + 0 = ?1 AND key = ?2",
      changed, [&](size_t i) {
        return std::tuple(upload.id, Binary{keys[i]},
                          Binary{declared[keys[i]]});
      });
  TK_RETURN_IF_ERROR(RefuseFolderClashes(txn, upload.id, paths));
  return records;
}

absl::Status ForEachPart(Transaction& txn, int64_t upload, int64_t first,
                         int64_t end, PartVisitor visit) {
  return VisitParts(txn,
                    "SELECT * FROM parts WHERE upload = ?1 AND number >= ?2 "
                    "AND number < ?3 ORDER BY number",
                    {upload, first, end}, visit);
}

absl::Status ForEachPartFrom(Transaction& txn, int64_t upload,
                             const std::string& key, int64_t more,
                             PartVisitor visit) {
  if (more == 0)
    return VisitParts(txn,
                      "SELECT * FROM parts WHERE upload + 0 = ?1 AND key = ?2",
                      {upload, Binary{key}}, visit);
  return VisitParts(txn,
                    "SELECT * FROM parts WHERE upload = ?1 "
                    "AND number >= (SELECT number FROM parts WHERE upload + 0 "
                    "= ?1 AND key = ?2) "
                    "AND number <= (SELECT number + ?3 FROM parts WHERE upload "
                    "+ 0 = ?1 AND key = ?2) "
                    "AND (length(declaration) + length(plan) <= ?4 OR key = "
                    "?2) ORDER BY number",
                    {upload, Binary{key}, more, kSmallPartBytes}, visit);
}

PartSizes SizesOfParts(Transaction& txn, int64_t upload) {
  return txn
      .One<PartSizes>(
          "SELECT sum(length(key)), sum(length(declaration) + length(plan)) "
          "FROM parts WHERE upload = ?1",
          {upload})
      .value_or(PartSizes());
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

int64_t AddPieces(Transaction& txn, int64_t upload,
                  std::span<const PartPiece> pieces) {
  return kPieceRecordBytes * *txn.AskToChangeEach(
                                 "INSERT INTO pieces VALUES (?1, ?2, ?3, ?4, "
                                 "?5, ?6) ON CONFLICT DO NOTHING",
                                 pieces, [&](const PartPiece& one) {
                                   const ChunkRef& chunk = one.piece.chunk;
                                   return std::tie(upload, one.part,
                                                   one.piece.offset, chunk.hash,
                                                   chunk.size, chunk.checksum);
                                 });
}

void ForEachPiece(Transaction& txn, int64_t upload, int64_t first, int64_t end,
                  absl::FunctionRef<void(const PartPiece&)> visit) {
  txn.Each(
      "SELECT part, part_offset, hash, size, checksum FROM pieces WHERE upload "
      "= ?1 AND part >= ?2 AND part < ?3 ORDER BY part, part_offset",
      {upload, first, end}, [&](const Row& row) {
        visit(
            {row.Int(0),
             {row.Uint(1),
              {row.Hash(2), static_cast<uint32_t>(row.Int(3)), row.Uint(4)}}});
      });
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

bool DropSomeParts(Transaction& txn, int64_t upload, int64_t limit) {
  struct Place {
    static Place From(const Row& row) { return {row.Int(0), row.Int(1)}; }

    int64_t part = kNever;
    int64_t offset = 0;
  };
  const auto last_part = txn.Ask<int64_t>(
      "SELECT number FROM parts WHERE upload = ?1 ORDER BY number LIMIT 1 "
      "OFFSET ?2",
      {upload, limit});
  const auto last_piece = txn.Ask<Place>(
      "SELECT part, part_offset FROM pieces WHERE upload = ?1 ORDER BY part, "
      "part_offset LIMIT 1 OFFSET ?2",
      {upload, limit});
  txn.Run("DELETE FROM parts WHERE upload = ?1 AND number <= ?2",
          {upload, last_part->value_or(kNever)});
  const Place last = last_piece->value_or(Place());
  txn.Run("DELETE FROM pieces WHERE upload = ?1 AND part < ?2",
          {upload, last.part});
  if (*last_piece)
    txn.Run(
        "DELETE FROM pieces WHERE upload = ?1 AND part = ?2 AND part_offset <= "
        "?3",
        {upload, last.part, last.offset});
  return !*last_part && !*last_piece;
}

}  // namespace tensorkeep
