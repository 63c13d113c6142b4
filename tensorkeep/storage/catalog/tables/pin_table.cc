#include "tensorkeep/storage/catalog/tables/pin_table.h"

namespace tensorkeep {
namespace {

// From all the columns of the table.
v1::PinInfo PinFrom(const Row& row) {
  v1::PinInfo pin;
  pin.set_ref(Ref{.model = row.Text(0), .number = row.Uint(1)}.ToString());
  pin.set_set(row.Text(2));
  pin.set_device(row.Text(3));
  pin.set_size(row.Uint(4));
  return pin;
}

// From all the columns of following_pins.
v1::PinInfo FollowerFrom(const Row& row) {
  v1::PinInfo pin;
  pin.set_follows(Ref{.model = row.Text(0), .tag = row.Text(1)}.ToString());
  pin.set_set(row.Text(2));
  pin.set_device(row.Text(3));
  return pin;
}

std::vector<v1::PinInfo> ReadPins(Transaction& txn,
                                  v1::PinInfo (*from)(const Row&),
                                  const char* sql, SqlArgs args) {
  std::vector<v1::PinInfo> pins;
  txn.Each(sql, args, [&](const Row& row) { pins.push_back(from(row)); });
  return pins;
}

}  // namespace

void InsertPin(Transaction& txn, const Ref& version, const v1::PinInfo& pin) {
  txn.Run("INSERT INTO pins VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING",
          {version.model, version.number, pin.set(), pin.device(), pin.size()});
  NoteChange(txn, {Subject::Kind::kPins, version.model});
}

void InsertFollowingPin(Transaction& txn, const Ref& followed,
                        const v1::PinInfo& pin) {
  txn.Run(
      "INSERT INTO following_pins VALUES (?1, ?2, ?3, ?4) "
      "ON CONFLICT DO NOTHING",
      {followed.model, followed.tag, pin.set(), pin.device()});
  NoteChange(txn, {Subject::Kind::kFollowingPins, followed.model});
}

std::vector<v1::PinInfo> LivePins(Transaction& txn) {
  return ReadPins(txn, PinFrom,
                  "SELECT * FROM pins p WHERE (SELECT ends FROM versions WHERE "
                  "model = p.model AND number = p.number AND deleted + 0 = 0) "
                  "> ?1 ORDER BY model, number",
                  {txn.now()});
}

std::vector<v1::PinInfo> FollowingPins(Transaction& txn) {
  return ReadPins(txn, FollowerFrom,
                  "SELECT * FROM following_pins ORDER BY model, tag", {});
}

std::vector<v1::PinInfo> RemovePinsOn(Transaction& txn,
                                      const VersionRow& version,
                                      std::string_view device,
                                      std::string_view alias) {
  NoteChange(txn, {Subject::Kind::kPins, version.model});
  return ReadPins(txn, PinFrom,
                  "DELETE FROM pins WHERE model = ?1 AND number = ?2 "
                  "AND (?3 = '' OR device IN (?3, ?4)) RETURNING *",
                  {version.model, version.number, device, alias});
}

std::vector<v1::PinInfo> RemoveFollowingPinsOn(Transaction& txn,
                                               const Ref& followed,
                                               std::string_view device,
                                               std::string_view alias) {
  NoteChange(txn, {Subject::Kind::kFollowingPins, followed.model});
  return ReadPins(txn, FollowerFrom,
                  "DELETE FROM following_pins WHERE model = ?1 AND tag = ?2 "
                  "AND (?3 = '' OR device IN (?3, ?4)) RETURNING *",
                  {followed.model, followed.tag, device, alias});
}

void RemovePinsIn(Transaction& txn, std::string_view model, NumberRange range) {
  if (txn.Change(
          "DELETE FROM pins WHERE model = ?1 AND number BETWEEN ?2 AND ?3",
          {model, range.first, range.last}) > 0) {
    NoteChange(txn, {Subject::Kind::kPins, std::string(model)});
  }
}

void RemovePinsOf(Transaction& txn, std::span<const VersionRow> versions) {
  std::vector<SizedSubject> changed;
  txn.RunForEach(
      "DELETE FROM pins WHERE model = ?1 AND number = ?2 RETURNING model",
      versions,
      [](const VersionRow& version) {
        return std::tie(version.model, version.number);
      },
      {[&](size_t, const Row& row) {
        changed.push_back({{Subject::Kind::kPins, row.Text(0)}});
      }});
  txn.Wait();
  NoteChanges(txn, changed);
}

bool RemoveFollowingPinsOf(Transaction& txn, std::string_view model) {
  if (txn.Change("DELETE FROM following_pins WHERE model = ?1", {model}) == 0)
    return false;
  NoteChange(txn, {Subject::Kind::kFollowingPins, std::string(model)});
  return true;
}

}  // namespace tensorkeep
