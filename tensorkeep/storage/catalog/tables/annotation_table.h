// The tables `annotations`, which has versions' parents and notes; and
// `labels`, the index of those and of their metadata. Labels are derived, so
// the journal leaves them out. Every change here is charged to the namespace.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_ANNOTATION_TABLE_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_ANNOTATION_TABLE_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorkeep/storage/catalog/tables/version_table.h"
#include "tensorkeep/storage/model/annotations.h"

namespace tensorkeep {

Annotations AnnotationsOf(Transaction& txn, std::string_view model,
                          uint64_t number);

// `before` must be what the version has now.
void SaveAnnotations(Transaction& txn, const std::string& model,
                     uint64_t number, const Annotations& before,
                     const Annotations& after);

// The labels of the metadata of a version that has none yet.
void InsertLabels(Transaction& txn, std::string_view model, uint64_t number,
                  std::span<const Digest> labels);

// Removes both kinds of row. The versions are of the namespace `space`.
void RemoveAnnotations(Transaction& txn, std::string_view space,
                       std::span<const VersionRow> versions);

// For an upgrade: inserts the labels of every version's metadata.
void LabelStoredMetadata(Transaction& txn);

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_ANNOTATION_TABLE_H_
