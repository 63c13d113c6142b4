// A Catalog and a PackStore that report each call before they pass it on, so
// that a test can fail it, or do something else at just that moment.

#ifndef TENSORKEEP_TESTS_STORAGE_FAULTS_H_
#define TENSORKEEP_TESTS_STORAGE_FAULTS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/catalog/catalog.h"
#include "tensorkeep/storage/packs/pack_store.h"

namespace tensorkeep {

// Those in the past tense come after the call has taken effect: an error there
// is an answer that was lost.
enum class Step : uint8_t {
  kRead,
  kWrite,
  kWrote,
  kWriteLazily,
  kCreatePack,
  kAppend,
  kFinishPack,
  kFinishedPack,
  kReadPack,
  kRemovePack,
  kWriteMarker,
  kWriteSegment,
  kWroteSegment,
  kRemoveSegment,
};

// Set these only while no other thread uses the store.
struct Hooks {
  // `pack` is empty for the catalog and the marker.
  std::function<absl::Status(Step, const std::string& pack)> step;
  std::function<void(const char* sql)> statement;
  // May use the transaction. It is called before each statement, and with null
  // after the last.
  std::function<void(Transaction&, const char* sql)> probe;

  absl::Status At(Step which, const std::string& pack = "") const {
    return step ? step(which, pack) : absl::OkStatus();
  }
};

class HookedTransaction final : public Transaction {
 public:
  HookedTransaction(Transaction& inner, const Hooks& hooks)
      : inner_(inner), hooks_(hooks) {}

  void Submit(const char* sql, size_t runs, Binder binder,
              Receiver receiver) override {
    if (hooks_.statement) hooks_.statement(sql);
    if (hooks_.probe) hooks_.probe(inner_, sql);
    inner_.Submit(sql, runs, binder, std::move(receiver));
  }
  void Wait() override { inner_.Wait(); }
  Pending<std::vector<int64_t>> AskForIds(size_t count) override {
    return inner_.AskForIds(count);
  }
  void SkipIdsTo(int64_t id) override { inner_.SkipIdsTo(id); }
  Micros now() override { return inner_.now(); }
  void Announce(std::string_view model) override { inner_.Announce(model); }

 private:
  Transaction& inner_;
  const Hooks& hooks_;
};

class HookedCatalog final : public Catalog {
 public:
  HookedCatalog(std::unique_ptr<Catalog> inner, const Hooks& hooks)
      : inner_(std::move(inner)), hooks_(hooks) {}

  absl::Status Read(Body body) override {
    TK_RETURN_IF_ERROR(hooks_.At(Step::kRead));
    // As after a lost connection.
    inner_->Read(body).IgnoreError();
    return inner_->Read([&](Transaction& txn) { return Run(body, txn); });
  }

  absl::Status Write(const Lock& lock, Body body, Sync sync) override {
    const bool durable = sync == Sync::kDurable;
    TK_RETURN_IF_ERROR(hooks_.At(durable ? Step::kWrite : Step::kWriteLazily));
    // As after a conflict, so that every test shows that a body can run again.
    const auto rehearse = [&](Transaction& txn) {
      body(txn).IgnoreError();
      return absl::CancelledError();
    };
    inner_->Write(lock, rehearse, Sync::kLazy).IgnoreError();
    TK_RETURN_IF_ERROR(inner_->Write(
        lock, [&](Transaction& txn) { return Run(body, txn); }, sync));
    return durable ? hooks_.At(Step::kWrote) : absl::OkStatus();
  }

  ChangeFeed& feed() override { return inner_->feed(); }
  DamageMark& damage() override { return inner_->damage(); }
  bool shared() const override { return inner_->shared(); }
  void DropCopyFromBeforeUpgrade() override {
    inner_->DropCopyFromBeforeUpgrade();
  }
  absl::Status CheckPages(const CancelCheck& cancel_check) override {
    return inner_->CheckPages(cancel_check);
  }

 private:
  absl::Status Run(Body body, Transaction& txn) const {
    HookedTransaction hooked(txn, hooks_);
    absl::Status status = body(hooked);
    if (hooks_.probe) hooks_.probe(txn, nullptr);
    return status;
  }

  std::unique_ptr<Catalog> inner_;
  const Hooks& hooks_;
};

class HookedPackWriter final : public PackWriter {
 public:
  HookedPackWriter(std::unique_ptr<PackWriter> inner, std::string name,
                   const Hooks& hooks)
      : inner_(std::move(inner)), name_(std::move(name)), hooks_(hooks) {}

  absl::StatusOr<std::vector<uint64_t>> Append(
      std::span<const std::string_view> items) override {
    for (size_t i = 0; i < items.size(); ++i)
      TK_RETURN_IF_ERROR(hooks_.At(Step::kAppend, name_));
    return inner_->Append(items);
  }

  absl::StatusOr<uint64_t> Finish() override {
    TK_RETURN_IF_ERROR(hooks_.At(Step::kFinishPack, name_));
    TK_ASSIGN_OR_RETURN(const uint64_t size, inner_->Finish());
    TK_RETURN_IF_ERROR(hooks_.At(Step::kFinishedPack, name_));
    return size;
  }

 private:
  std::unique_ptr<PackWriter> inner_;
  std::string name_;
  const Hooks& hooks_;
};

class HookedPackStore final : public PackStore {
 public:
  HookedPackStore(std::unique_ptr<PackStore> inner, const Hooks& hooks)
      : inner_(std::move(inner)), hooks_(hooks) {}

  absl::StatusOr<std::unique_ptr<PackWriter>> Create(
      const std::string& name) override {
    TK_RETURN_IF_ERROR(hooks_.At(Step::kCreatePack, name));
    TK_ASSIGN_OR_RETURN(auto writer, inner_->Create(name));
    return std::make_unique<HookedPackWriter>(std::move(writer), name, hooks_);
  }
  absl::StatusOr<Bytes> Read(const std::string& name, uint64_t offset,
                             size_t size) override {
    TK_RETURN_IF_ERROR(hooks_.At(Step::kReadPack, name));
    return inner_->Read(name, offset, size);
  }
  absl::Status Remove(const std::string& name) override {
    TK_RETURN_IF_ERROR(hooks_.At(Step::kRemovePack, name));
    return inner_->Remove(name);
  }
  absl::StatusOr<std::vector<std::string>> List() override {
    return inner_->List();
  }
  absl::StatusOr<PackSizes> ListSizes() override { return inner_->ListSizes(); }
  absl::StatusOr<std::optional<std::string>> ReadMarker() override {
    return inner_->ReadMarker();
  }
  absl::Status WriteMarker(std::string_view contents) override {
    TK_RETURN_IF_ERROR(hooks_.At(Step::kWriteMarker));
    return inner_->WriteMarker(contents);
  }
  absl::Status WriteSegment(const std::string& name,
                            std::string_view contents) override {
    TK_RETURN_IF_ERROR(hooks_.At(Step::kWriteSegment));
    TK_RETURN_IF_ERROR(inner_->WriteSegment(name, contents));
    return hooks_.At(Step::kWroteSegment);
  }
  absl::StatusOr<std::string> ReadSegment(const std::string& name) override {
    return inner_->ReadSegment(name);
  }
  absl::StatusOr<std::vector<std::string>> ListSegments() override {
    return inner_->ListSegments();
  }
  absl::Status RemoveSegment(const std::string& name) override {
    TK_RETURN_IF_ERROR(hooks_.At(Step::kRemoveSegment));
    return inner_->RemoveSegment(name);
  }

 private:
  std::unique_ptr<PackStore> inner_;
  const Hooks& hooks_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_TESTS_STORAGE_FAULTS_H_
