// The tables `parts` and `pieces`. An upload declares parts (files, and tiles
// of blobs), and gathers pieces: chunks at offsets within them.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_PART_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_PART_TABLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <span>
#include "tensorkeep/base/names.h"
#include "tensorkeep/storage/catalog/catalog.h"
#include "tensorkeep/storage/catalog/tables/upload_table.h"
#include "tensorkeep/storage/model/manifest.h"
#include "tensorkeep/tensor/cut_plan.h"
#include "tensorkeep/v1/upload.pb.h"

namespace tensorkeep {

struct Part {
  int64_t number = 0;
  uint64_t size = 0;
  std::optional<v1::FileSpec> file;
  BlobSpec blob;  // These two if it is not a file.
  Box tile;
  CutPlan cuts;
  bool has_saved_cuts = false;

  // These two check what a client declared.
  static absl::StatusOr<Part> ForFile(const v1::FileSpec& file);
  static absl::StatusOr<Part> ForBlob(const v1::BlobInfo& blob);

  // From all the columns of the table.
  static absl::StatusOr<Part> From(const Row& row);

  std::string Key() const;

  // "file 'a'", "blob 'b'" or "tile [4, 0] of blob 'b'".
  std::string Label() const;
};

// What names a part within its upload.
std::string FileKey(std::string_view path);
std::string BlobKey(std::string_view name, const Shape& tile_start);

// AddParts, SaveCuts and AddPieces return how much the upload's records grew,
// for the caller to charge.

// Counts them into `upload`. Repeating a declaration does nothing, and changing
// one, other than to give it a LoD, is kInvalidRequest.
absl::StatusOr<int64_t> AddParts(Transaction& txn, UploadRow& upload,
                                 std::span<const Part> parts);

// These two visit parts in the order of their declaration. `visit` must not use
// `txn`.
using PartVisitor = absl::FunctionRef<void(Part)>;
// Those with the numbers from `first` and below `end`.
absl::Status ForEachPart(Transaction& txn, int64_t upload, int64_t first,
                         int64_t end, PartVisitor visit);
// The part with `key`, if it was declared, and those of the next `more` whose
// records are small.
absl::Status ForEachPartFrom(Transaction& txn, int64_t upload,
                             const std::string& key, int64_t more,
                             PartVisitor visit);

// The bytes that an upload's parts take in the catalog.
struct PartSizes {
  static PartSizes From(const Row& row) { return {row.Uint(0), row.Uint(1)}; }

  uint64_t keys = 0;
  uint64_t records = 0;  // Declarations, which repeat the keys, and cuts.
};
PartSizes SizesOfParts(Transaction& txn, int64_t upload);

// Cuts are a hint that saves cutting again at the commit.
int64_t SaveCuts(Transaction& txn, int64_t upload, int64_t part,
                 const CutPlan& cuts);

struct Piece {
  uint64_t offset = 0;
  ChunkRef chunk;

  uint64_t end() const { return offset + chunk.size; }
};

struct PartPiece {
  int64_t part = 0;
  Piece piece;
};

int64_t AddPieces(Transaction& txn, int64_t upload,
                  std::span<const PartPiece> pieces);

// Those of the parts from `first` and below `end`, in order of part and offset.
// They may overlap, and leave gaps. `visit` must not use `txn`.
void ForEachPiece(Transaction& txn, int64_t upload, int64_t first, int64_t end,
                  absl::FunctionRef<void(const PartPiece&)> visit);
int64_t CountPieces(Transaction& txn, int64_t upload);

// How many bytes of its parts the upload's pieces cover.
uint64_t CoveredSize(Transaction& txn, int64_t upload);

// Visits the ranges of [0, size) that `pieces` leave out.
void ForEachGap(const std::vector<Piece>& pieces, uint64_t size,
                absl::FunctionRef<void(uint64_t start, uint64_t end)> visit);

// Removes about `limit` of its parts, and as many pieces. Returns whether none
// is left. It refunds nothing, and the holds stay.
bool DropSomeParts(Transaction& txn, int64_t upload, int64_t limit);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_PART_TABLE_H_
