#include "tensorkeep/server/api/committer.h"

#include <algorithm>

#include "tensorkeep/base/error.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/server/auth/audit.h"
#include "tensorkeep/server/core/logging.h"
#include "tensorkeep/server/core/method.h"
#include "tensorkeep/server/formats/derivation.h"
#include "tensorkeep/storage/ingest/upload_progress.h"
#include "tensorkeep/storage/ingest/uploads.h"

namespace tensorkeep {
namespace {

constexpr size_t kMaxRuns = 1024;
constexpr absl::Duration kMaxWaitForTurn = absl::Minutes(1);
constexpr absl::Duration kMemoryPause = absl::Milliseconds(500);
constexpr absl::Duration kCancelCheckPeriod = absl::Milliseconds(200);

// How long a result waits to be polled. A success is also in the catalog.
constexpr absl::Duration kOutcomeLifetime = absl::Minutes(1);

}  // namespace

absl::StatusOr<v1::CommitUploadResponse> Committer::Commit(
    const v1::CommitUploadRequest& request, const CancelCheck& cancel_check) {
  TK_ASSIGN_OR_RETURN(const absl::Duration wait,
                      request.has_wait() ? FromProto(request.wait())
                                         : absl::InfiniteDuration());
  const absl::Time deadline = absl::Now() + wait;
  TK_ASSIGN_OR_RETURN(const UploadRow upload,
                      LookUpUpload(store_, request.upload_id()));
  TK_ASSIGN_OR_RETURN(const uint64_t progress, UploadProgress(store_, upload));
  while (true) {
    TK_ASSIGN_OR_RETURN(const std::shared_ptr<Run> run,
                        Join(upload.token, progress));
    while (!run->done.WaitForNotificationWithDeadline(
        std::min(deadline, absl::Now() + kCancelCheckPeriod))) {
      TK_RETURN_IF_ERROR(cancel_check());
      if (absl::Now() >= deadline) return v1::CommitUploadResponse();
    }
    Forget(upload.token, *run);
    // Another replica may have committed the upload since this run failed.
    if (!run->result.ok() && upload.result) return *upload.result;
    // Run again only if data was missing, and more has been written since.
    if (run->progress >= progress ||
        ReasonOf(run->result.status()) != Reason::kUploadIncomplete) {
      return run->result;
    }
  }
}

absl::StatusOr<std::shared_ptr<Committer::Run>> Committer::Join(
    const std::string& upload_id, uint64_t progress) {
  const absl::MutexLock lock(&mutex_);
  absl::erase_if(runs_, [](const auto& entry) {
    const Run& run = *entry.second;
    return run.done.HasBeenNotified() &&
           absl::Now() - run.ended > kOutcomeLifetime;
  });
  if (const auto found = runs_.find(upload_id); found != runs_.end()) {
    return found->second;
  }
  if (runs_.size() >= kMaxRuns) {
    return Error(Reason::kOverloaded,
                 "the server is at its limit of {} commits; try again",
                 kMaxRuns);
  }
  auto run = runs_[upload_id] = std::make_shared<Run>();
  run->progress = progress;
  pool_.Run([this, run, upload_id, caller = LogFields::Current()] {
    const LogFields fields(caller);
    run->result = Execute(upload_id, /*amendment=*/nullptr,
                          [this] { return CheckRunning(stopping_); });
    run->ended = absl::Now();
    run->done.Notify();
  });
  return run;
}

void Committer::Forget(const std::string& upload_id, const Run& run) {
  const absl::MutexLock lock(&mutex_);
  if (const auto found = runs_.find(upload_id);
      found != runs_.end() && found->second.get() == &run) {
    runs_.erase(found);
  }
}

absl::StatusOr<v1::CommitUploadResponse> Committer::Execute(
    const std::string& upload_id, Amendment* amendment,
    const CancelCheck& cancel_check) {
  TK_RETURN_IF_ERROR(cancel_check());
  TK_ASSIGN_OR_RETURN(const UploadRow upload, LookUpUpload(store_, upload_id));
  if (upload.result) return *upload.result;
  const auto undecoded_count = [&] {
    return amendment != nullptr ? amendment->leniency.undecoded.size() : 0;
  };
  std::optional<HashesByPath> hashes;
  absl::StatusOr<v1::CommitUploadResponse> result;
  const Stopwatch running;
  for (bool again = true; again;) {
    TK_RETURN_IF_ERROR(cancel_check());
    const size_t undecoded = undecoded_count();
    result = DecodeAndCommit(upload, amendment, hashes, cancel_check);
    // Other commits have the memory. Wait, so that the upload does not fail.
    // The caller of an amendment holds some itself, so two could wait for ever.
    const bool crowded =
        ReasonOf(result.status()) == Reason::kOverloaded &&
        (amendment == nullptr || running.elapsed() < kMaxWaitForTurn);
    if (crowded) absl::SleepFor(kMemoryPause);
    const bool overtaken = upload.options.has_derive_from() &&
                           ReasonOf(result.status()) == Reason::kTagConflict &&
                           running.elapsed() < kMaxWaitForTurn;
    again = crowded || overtaken || undecoded_count() > undecoded;
  }
  if (!result.ok()) {
    // Another replica may have committed it, or the catalog's answer was lost.
    const absl::StatusOr<UploadRow> now = LookUpUpload(store_, upload_id);
    TK_RETURN_IF_ERROR(now.status());
    if (now->result) result = *now->result;
  }
  TK_ASSIGN_OR_RETURN(v1::CommitUploadResponse response, std::move(result));
  AuditCommitted(upload.ref, response.version());
  hashes_.Committed(response.version(), hashes.value_or(HashesByPath()));
  AfterWrite(residency_, upload.options, response.version(),
             response.deleted_versions(), cancel_check,
             *response.mutable_notices());
  return response;
}

absl::StatusOr<v1::CommitUploadResponse> Committer::DecodeAndCommit(
    const UploadRow& upload, Amendment* amendment,
    std::optional<HashesByPath>& hashes, const CancelCheck& cancel_check) {
  DecodeMemory::Reservation reservation(memory_);
  TK_ASSIGN_OR_RETURN(const uint64_t needed,
                      VersionBuilder::MemoryNeeded(store_, upload));
  TK_RETURN_IF_ERROR(reservation.Grow(needed));
  VersionBuilder builder(store_, upload, cancel_check);
  TK_RETURN_IF_ERROR(builder.Load());
  if (amendment != nullptr) builder.ExpectNewest(amendment->parent);
  if (!hashes) {
    TK_ASSIGN_OR_RETURN(hashes,
                        CheckDeclaredHashes(store_, builder, cancel_check));
  }

  const bool derives = upload.options.has_derive_from();
  TK_ASSIGN_OR_RETURN(
      std::vector<std::string> notices,
      decoder_.Decode(builder, derives ? Push::kReplacements : Push::kModel,
                      reservation,
                      amendment != nullptr ? &amendment->leniency : nullptr));
  if (!derives) return builder.Commit(notices);
  hashes->clear();  // The version's files are written anew, under any paths.
  return CommitDerived(store_, registry_, upload, builder,
                       reservation.callback(), std::move(notices));
}

void AfterWrite(Residency& residency, const v1::WriteOptions& options,
                const v1::Version& version,
                const google::protobuf::RepeatedField<uint64_t>& deleted,
                const CancelCheck& cancel_check,
                google::protobuf::RepeatedPtrField<std::string>& notices) {
  if (!deleted.empty()) {
    AuditDeletions("keep_last", version.model(),
                   {deleted.data(), static_cast<size_t>(deleted.size())});
    residency.EvictEnded();
  }
  if (options.device().empty()) return;
  const absl::StatusOr<Placement> placed = residency.Place(
      {.ref = version.ref(), .device = options.device()}, cancel_check);
  if (placed.ok()) {
    notices.Add(placed->notices.begin(), placed->notices.end());
  } else {
    notices.Add(fmt::format("stored, but not placed on {}: {}",
                            Quote(options.device()),
                            MessageOf(placed.status())));
  }
}

}  // namespace tensorkeep
