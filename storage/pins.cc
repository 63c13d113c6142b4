#include "tensorkeep/storage/pins.h"

#include "tensorkeep/storage/receipts.h"
#include "tensorkeep/storage/version_table.h"
#include "tensorkeep/tensor/error.h"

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

}  // namespace

absl::StatusOr<v1::PinResponse> AddPin(Store& store,
                                       const v1::PinRequest& request,
                                       const v1::PinInfo& pin) {
  TK_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(pin.ref()));
  return WriteOnce<v1::PinResponse>(
      store, request, [&](Transaction& txn, v1::PinResponse& out) {
        TK_RETURN_IF_ERROR(FindVersion(txn, ref).status());
        txn.Run(
            "INSERT INTO pins VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO "
            "NOTHING",
            {ref.model, ref.number, pin.set(), pin.device(), pin.size()});
        *out.mutable_pin() = pin;
        return absl::OkStatus();
      });
}

absl::StatusOr<v1::UnpinResponse> RemovePins(Store& store,
                                             const v1::UnpinRequest& request) {
  TK_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(request.ref()));
  return WriteOnce<v1::UnpinResponse>(
      store, request, [&](Transaction& txn, v1::UnpinResponse& out) {
        TK_ASSIGN_OR_RETURN(const VersionRow version, FindVersion(txn, ref));
        txn.Each(
            "DELETE FROM pins WHERE model = ?1 AND number = ?2 RETURNING *",
            {version.model, version.number},
            [&](const Row& row) { *out.add_pins() = PinFrom(row); });
        return absl::OkStatus();
      });
}

absl::StatusOr<std::vector<v1::PinInfo>> ListPins(Store& store) {
  return store.catalog().Query<std::vector<v1::PinInfo>>([](Transaction& txn) {
    std::vector<v1::PinInfo> pins;
    txn.Each(
        "SELECT p.* FROM pins p CROSS JOIN versions v WHERE v.model = p.model "
        "AND v.number = p.number "
        "AND deleted = 0 AND ends > ?1 ORDER BY p.model, p.number",
        {txn.now()}, [&](const Row& row) { pins.push_back(PinFrom(row)); });
    return pins;
  });
}

}  // namespace tensorkeep
