#include "tensorkeep/server/api/file_planning.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/storage/ingest/uploads.h"

namespace tensorkeep {

absl::StatusOr<std::unique_ptr<UploadWriter>> OpenWriter(
    Store& store, Decoder& decoder, DecodeMemory& memory,
    const std::string& upload_id) {
  return UploadWriter::Open(
      store, upload_id,
      [&store, &decoder, upload_id](const v1::FileSpec& file,
                                    std::string_view head) {
        return decoder.Plan(file, head, [&](const std::string& path) {
          return DeclaresFile(store, upload_id, path);
        });
      },
      [&memory](uint64_t bytes) {
        auto reservation = std::make_shared<DecodeMemory::Reservation>(memory);
        return reservation->Grow(bytes).ok() ? reservation : nullptr;
      });
}

absl::StatusOr<HeadPlan> PlanFile(UploadWriter& writer, Decoder& decoder,
                                  const v1::FileHead& head, v1::FilePlan& out) {
  TK_ASSIGN_OR_RETURN(const v1::FileSpec file, writer.Declared(head.path()));
  const std::optional<Survey> survey = decoder.Advance(file, head);
  if (!survey) return writer.Plan(head.path(), head.data());
  if (survey->wanted.empty()) {
    HeadPlan plan{.cuts = survey->Plan(file.size())};
    TK_RETURN_IF_ERROR(writer.Adopt(head.path(), plan.cuts));
    return plan;
  }
  v1::Survey& next = *out.mutable_survey();
  next.mutable_cuts()->Add(survey->cuts.begin(), survey->cuts.end());
  next.mutable_bookmark()->Add(survey->bookmark.begin(),
                               survey->bookmark.end());
  for (const FileRange& range : survey->wanted) {
    v1::Survey::Excerpt& excerpt = *next.add_excerpts();
    excerpt.set_offset(range.offset);
    excerpt.set_size(range.size);
  }
  return HeadPlan();
}

absl::Status SurveyFile(UploadWriter& writer, Decoder& decoder,
                        const std::string& path, Source& bytes,
                        const CancelCheck& cancel_check) {
  v1::FileHead head;
  head.set_path(path);
  TK_ASSIGN_OR_RETURN(
      *head.mutable_data(),
      bytes.ReadString(0, std::min<uint64_t>(bytes.size(), kProbeBytes)));
  head.mutable_survey();
  while (true) {
    TK_RETURN_IF_ERROR(cancel_check());
    v1::FilePlan plan;
    TK_RETURN_IF_ERROR(PlanFile(writer, decoder, head, plan).status());
    if (!plan.has_survey()) return absl::OkStatus();
    head.mutable_survey()->Swap(plan.mutable_survey());
    for (v1::Survey::Excerpt& excerpt :
         *head.mutable_survey()->mutable_excerpts()) {
      TK_ASSIGN_OR_RETURN(*excerpt.mutable_data(),
                          bytes.ReadString(excerpt.offset(), excerpt.size()));
    }
  }
}

}  // namespace tensorkeep
