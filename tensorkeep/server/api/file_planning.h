// Lets the formats say where the files of an upload are cut into chunks.

#ifndef TENSORKEEP_SERVER_API_FILE_PLANNING_H_
#define TENSORKEEP_SERVER_API_FILE_PLANNING_H_

#include <memory>
#include <string>

#include "tensorkeep/server/formats/decoder.h"
#include "tensorkeep/storage/ingest/upload_writer.h"

namespace tensorkeep {

// A writer that plans each file from its head. Fails as UploadWriter::Open
// does.
absl::StatusOr<std::unique_ptr<UploadWriter>> OpenWriter(
    Store& store, Decoder& decoder, DecodeMemory& memory,
    const std::string& upload_id);

// If the file's survey goes on, that is put in `out`, and the plan is empty.
absl::StatusOr<HeadPlan> PlanFile(UploadWriter& writer, Decoder& decoder,
                                  const v1::FileHead& head, v1::FilePlan& out);

// Answers the whole survey of a declared file whose `bytes` are at hand.
absl::Status SurveyFile(UploadWriter& writer, Decoder& decoder,
                        const std::string& path, Source& bytes,
                        const CancelCheck& cancel_check);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_API_FILE_PLANNING_H_
