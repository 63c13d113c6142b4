#include <memory>
#include <string>
#include <utility>
#include <vector>
#include "tensorkeep/base/error.h"
#include "tensorkeep/serializers/pickle_globals.h"
#include "tensorkeep/server/api/handlers.h"

namespace tensorkeep {
namespace {

class StoredFiles final : public DecodeContext {
 public:
  StoredFiles(VersionReader& reader, DecodeMemory& memory)
      : reader_(reader), reservation_(memory) {}

  std::unique_ptr<Source> OpenOther(std::string_view path) override {
    const FileEntry* file = reader_.indexed().manifest().FindFile(path);
    return file == nullptr ? nullptr : reader_.OpenFile(*file);
  }
  absl::Status Reserve(uint64_t bytes) override {
    return reservation_.Grow(bytes);
  }

 private:
  VersionReader& reader_;
  DecodeMemory::Reservation reservation_;
};

class PickleProducer final : public Producer {
 public:
  PickleProducer(std::unique_ptr<VersionReader> reader, DecodeMemory& memory)
      : reader_(std::move(reader)),
        memory_(memory),
        rest_(reader_->indexed().manifest().files) {}

  absl::StatusOr<Step> Next(google::protobuf::Message& head,
                            std::vector<OutPiece>& /*pieces*/) override {
    while (!rest_.empty()) {
      const FileEntry& file = rest_.front();
      rest_ = rest_.subspan(1);
      if (!MayHavePickles(file.path, file.format, file.notice)) continue;
      TK_RETURN_IF_ERROR(
          Describe(file, static_cast<v1::ListPicklesResponse&>(head)));
      return Step::kMore;
    }
    return Step::kLast;
  }

 private:
  absl::Status Describe(const FileEntry& file, v1::ListPicklesResponse& out) {
    StoredFiles context(*reader_, memory_);
    absl::StatusOr<PickleGlobals> found =
        FindPickleGlobals(file.path, *reader_->OpenFile(file), context);
    // One file must not hide what the others name.
    if (const Reason reason = ReasonOf(found.status());
        reason == Reason::kDamagedData || reason == Reason::kLimitExceeded) {
      found = PickleGlobals{.notice = MessageOf(found.status())};
    }
    TK_RETURN_IF_ERROR(found.status());
    if (found->globals.empty() && found->notice.empty())
      return absl::OkStatus();
    v1::PickledFile& pickled = *out.add_files();
    pickled.set_path(file.path);
    pickled.set_notice(found->notice);
    for (const auto& [name, harmless] : found->globals) {
      v1::PickleGlobal& global = *pickled.add_globals();
      global.set_name(name);
      global.set_harmless(harmless);
    }
    return absl::OkStatus();
  }

  const std::unique_ptr<VersionReader> reader_;
  DecodeMemory& memory_;
  std::span<const FileEntry> rest_;
};

}  // namespace

ProducerOr ListPickles(VersionOpener& opener, DecodeMemory& memory,
                       const v1::ListPicklesRequest& request) {
  TK_ASSIGN_OR_RETURN(OpenedVersion opened, opener.Open(request.ref()));
  return std::make_unique<PickleProducer>(std::move(opened.reader), memory);
}

}  // namespace tensorkeep
