#include "tensorkeep/storage/catalog/tables/annotation_table.h"

#include <algorithm>
#include <iterator>
#include <tuple>

#include "tensorkeep/storage/catalog/tables/account_table.h"
#include "tensorkeep/storage/catalog/tables/cross_checks.h"
#include "tensorkeep/storage/model/manifest.h"

namespace tensorkeep {
namespace {

void ChargeRecords(Transaction& txn, std::string_view space, int64_t bytes) {
  if (bytes != 0) Charge(txn, space, {.records = bytes});
}

// Both are sorted.
std::vector<Digest> LabelsNotIn(const std::vector<Digest>& labels,
                                const std::vector<Digest>& others) {
  std::vector<Digest> left;
  std::set_difference(labels.begin(), labels.end(), others.begin(),
                      others.end(), std::back_inserter(left));
  return left;
}

auto KeyOfAnnotated(const VersionRow& version) {
  return std::tie(version.model, version.number);
}

}  // namespace

Annotations AnnotationsOf(Transaction& txn, std::string_view model,
                          uint64_t number) {
  return Annotations::Decode(
      txn.Text("SELECT bytes FROM annotations WHERE model = ?1 AND number = ?2",
               {model, number})
          .value_or(""));
}

void SaveAnnotations(Transaction& txn, const std::string& model,
                     uint64_t number, const Annotations& before,
                     const Annotations& after) {
  const std::string old_bytes = before.Encode();
  const std::string bytes = after.Encode();
  if (bytes == old_bytes) return;
  txn.Run("DELETE FROM annotations WHERE model = ?1 AND number = ?2",
          {model, number});
  if (!bytes.empty()) {
    txn.Run("INSERT INTO annotations VALUES (?1, ?2, ?3)",
            {model, number, Binary{bytes}});
  }
  const SizedSubject subject{
      {Subject::Kind::kAnnotations, model, "", static_cast<int64_t>(number)},
      bytes.size()};
  NoteChanges(txn, {&subject, 1});

  const std::vector<Digest> old_labels = LabelsOf(before);
  const std::vector<Digest> labels = LabelsOf(after);
  const std::vector<Digest> stale = LabelsNotIn(old_labels, labels);
  txn.RunForEach(
      "DELETE FROM labels WHERE model = ?1 AND number = ?2 AND label = ?3",
      stale,
      [&](const Digest& label) { return std::tie(model, number, label); });
  InsertLabels(txn, model, number, LabelsNotIn(labels, old_labels));
  ChargeRecords(txn, NamespaceOf(model),
                std::ssize(bytes) - std::ssize(old_bytes) -
                    std::ssize(stale) * kLabelRecordBytes);
}

void InsertLabels(Transaction& txn, std::string_view model, uint64_t number,
                  std::span<const Digest> labels) {
  txn.RunForEach(
      "INSERT INTO labels VALUES (?1, ?2, ?3)", labels,
      [&](const Digest& label) { return std::tie(model, number, label); });
  ChargeRecords(txn, NamespaceOf(model),
                std::ssize(labels) * kLabelRecordBytes);
}

void RemoveAnnotations(Transaction& txn, std::string_view space,
                       std::span<const VersionRow> versions) {
  std::vector<SizedSubject> removed;
  int64_t bytes = 0;
  txn.RunForEach(
      "DELETE FROM annotations WHERE model = ?1 AND number = ?2 "
      "RETURNING model, number, length(bytes)",
      versions, KeyOfAnnotated, {[&](size_t, const Row& row) {
        removed.push_back(
            {{Subject::Kind::kAnnotations, row.Text(0), "", row.Int(1)}});
        bytes += row.Int(2);
      }});
  const Pending<int64_t> labels =
      txn.AskToChangeEach("DELETE FROM labels WHERE model = ?1 AND number = ?2",
                          versions, KeyOfAnnotated);
  txn.Wait();
  NoteChanges(txn, removed);
  ChargeRecords(txn, space, -bytes - *labels * kLabelRecordBytes);
}

void LabelStoredMetadata(Transaction& txn) {
  for (std::vector<VersionRow> page = AnyVersionsAfter(txn, {}); !page.empty();
       page = AnyVersionsAfter(txn, page.back())) {
    // A manifest's second byte begins the count of its metadata.
    const auto counts = txn.AskForEach<std::string>(
        "SELECT substr(bytes, 2, 1) FROM manifest_pages "
        "WHERE version = ?1 AND page = 0",
        page, [](const VersionRow& version) { return std::tie(version.id); });
    for (size_t i = 0; i < page.size(); ++i) {
      if ((*counts)[i].value_or("")[0] == 0) continue;
      // The lengths of the keys and values can take as much room as they do.
      std::string start;
      txn.Each(
          "SELECT bytes FROM manifest_pages WHERE version = ?1 AND page < 3 "
          "ORDER BY page",
          {page[i].id}, [&](const Row& row) { start += row.View(0); });
      InsertLabels(txn, page[i].model, page[i].number,
                   LabelsOf(PeekMetadata(start)));
    }
  }
}

}  // namespace tensorkeep
