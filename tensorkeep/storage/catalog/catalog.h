// The database that holds everything but the bytes of packs. The interface is a
// SQL engine's, so that each rule of the store is written once for all engines.

#ifndef TENSORKEEP_STORAGE_CATALOG_CATALOG_H_
#define TENSORKEEP_STORAGE_CATALOG_CATALOG_H_

#include <cstdint>
#include <memory>
#include <utility>
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/storage/catalog/change_feed.h"
#include "tensorkeep/storage/catalog/damage_mark.h"
#include "tensorkeep/storage/catalog/lock.h"
#include "tensorkeep/storage/catalog/transaction.h"

namespace tensorkeep {

// What the body of a transaction returns, as a StatusOr.
template <typename T>
absl::StatusOr<T> WithStatus(T);
template <typename T>
absl::StatusOr<T> WithStatus(absl::StatusOr<T>);
template <typename Body, typename... Args>
using ResultOf = decltype(WithStatus(std::declval<const Body&>()(
    std::declval<Transaction&>(), std::declval<const Args&>()...)));

// Thread-safe. A body may run on another thread, must not start a transaction
// of its own, and should do no other I/O. After a conflict or a lost connection
// it runs again, so it must set afresh whatever it leaves outside the catalog.
//
// Errors of the engine are kDiskFull, kDamagedData or kIoError; across a
// network also kOverloaded, and kInterrupted, after which a write may have been
// made.
class Catalog {
 public:
  using Body = absl::FunctionRef<absl::Status(Transaction&)>;

  enum class Sync : uint8_t {
    kDurable,  // Survives power loss once Write returns.
    kLazy,     // Survives it no later than the next durable write.
  };

  // Background work that one server at a time is enough for.
  enum class Duty : uint8_t { kCollection = 1, kScrub = 2 };

  virtual ~Catalog() = default;

  // It sees one moment, and waits for no write.
  virtual absl::Status Read(Body body) = 0;

  // Takes effect only if `body` returns OK. Once the catalog is marked as
  // damaged, every write fails with the cause.
  virtual absl::Status Write(const Lock& lock, Body body, Sync sync) = 0;
  absl::Status Write(const Lock& lock, Body body) {
    return Write(lock, body, Sync::kDurable);
  }

  virtual ChangeFeed& feed() { return feed_; }

  // The engine sets it when a statement meets damage.
  virtual DamageMark& damage() { return damage_; }

  // Whether it is across a network, where other servers may be using it.
  virtual bool shared() const { return false; }

  // For a write that the server will go on to rely on. A lazy one is lost only
  // with the server itself, unless the engine is a process of its own.
  Sync SyncToRelyOn() const { return shared() ? Sync::kDurable : Sync::kLazy; }

  // Keeps other servers from the duty while the result lives; null if one has
  // it. A broken connection ends it early, so no safety may rest on it.
  virtual absl::StatusOr<std::shared_ptr<void>> TryClaim(Duty duty) {
    return std::make_shared<Duty>(duty);
  }

  // The bytes that it takes on its disk; 0 if that is not known.
  virtual uint64_t Size() const { return 0; }

  // Gives a little unused space back to the disk, and returns whether to call
  // it again. An engine that manages its own space does nothing.
  virtual absl::StatusOr<bool> Shrink() { return false; }

  // Removes the copy that an upgrade made of the old catalog, if there is one.
  virtual void DropCopyFromBeforeUpgrade() {}

  // Makes the next reads reach the disk, as far as it can.
  virtual void DropCached() {}

  // Reads every page and index that is in use from the disk, beside other
  // transactions. kDamagedData, which also sets damage(). An engine that is a
  // process of its own does nothing.
  virtual absl::Status CheckPages(const CancelCheck& /*cancel_check*/) {
    return absl::OkStatus();
  }

  // Read and Write, for a body that can fail only as its statements do.
  absl::Status Inspect(absl::FunctionRef<void(Transaction&)> body);
  absl::Status Apply(const Lock& lock,
                     absl::FunctionRef<void(Transaction&)> body,
                     Sync sync = Sync::kDurable);

  // Read and Write, for a body that returns a T or a StatusOr<T>. Both return
  // a StatusOr<T>. Query gives the body `args` after the transaction.
  template <typename F, typename... Args>
  auto Query(const F& body, const Args&... args) {
    ResultOf<F, Args...> result;
    const absl::Status status = Read([&](Transaction& txn) {
      return (result = body(txn, args...)).status();
    });
    if (!status.ok()) result = status;
    return result;
  }
  template <typename F>
  auto Update(const Lock& lock, const F& body, Sync sync = Sync::kDurable) {
    ResultOf<F> result;
    const absl::Status status = Write(
        lock, [&](Transaction& txn) { return (result = body(txn)).status(); },
        sync);
    if (!status.ok()) result = status;
    return result;
  }

 private:
  ChangeFeed feed_;
  DamageMark damage_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_CATALOG_H_
