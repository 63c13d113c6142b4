#include <memory>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/word_lists.h"
#include "tensorkeep/serializers/file_names.h"
#include "tensorkeep/serializers/formats.h"
#include "tensorkeep/serializers/pytorch/checkpoint.h"
#include "tensorkeep/serializers/pytorch/flatten.h"
#include "tensorkeep/serializers/pytorch/storages.h"
#include "tensorkeep/serializers/pytorch/tensors.h"

namespace tensorkeep {
namespace pytorch {
namespace {

constexpr std::string_view kFormatName = "pytorch";

class PytorchSerializer final : public Serializer {
 public:
  // It claims no extension, since other kinds of file use each of them.
  FormatInfo Info() const override {
    return {.name = std::string(kFormatName),
            .description =
                "A checkpoint of torch.save or TorchScript (.pt, .pth, .bin, "
                ".ckpt), or shards with an index",
            .can_encode = false,
            .shard_extensions = {".bin", ".pt", ".pth"}};
  }

  Match Recognize(const InputFile& file,
                  std::string_view probe) const override {
    return RecognizeCheckpoint(file.path, probe);
  }

  absl::StatusOr<FilePlan> Plan(const InputFile& file, std::string_view head,
                                DecodeSink& sink) const override {
    return PlanCheckpoint(file.size, head, sink);
  }

  // Most tensors are the whole of their storage.
  bool Advance(Survey& survey, Excerpts& file,
               DecodeSink& sink) const override {
    if (!zip::PeekFirstEntry(ReadHead(file, kProbeBytes).value_or("")))
      return false;
    Heap heap(sink);
    zip::SurveyMembers(survey, file, heap, [](const zip::Entry& entry) {
      return HasOneOf(entry.name, {"/data/", "/constants/"})
                 ? std::optional(entry.data)
                 : std::nullopt;
    });
    return true;
  }

  absl::Status Decode(const InputFile& file, Source& bytes,
                      DecodeSink& sink) const override {
    Heap heap(sink);
    Checkpoint checkpoint;
    TK_RETURN_IF_ERROR(ReadCheckpoint(bytes, heap, checkpoint));
    Findings findings;
    TK_ASSIGN_OR_RETURN(
        std::vector<TensorView> tensors,
        FindTensors(checkpoint, {StemOf(file.path)}, bytes, findings, heap));
    MakeNamesDistinct(tensors);
    if (checkpoint.stray_bytes > 0) {
      findings.Skip("its end", fmt::format("the {} bytes after the checkpoint",
                                           checkpoint.stray_bytes));
    }
    TK_RETURN_IF_ERROR(findings.Report(tensors.size(), sink));
    return AddTensors(std::move(tensors), bytes, sink);
  }
};

}  // namespace
}  // namespace pytorch

std::unique_ptr<Serializer> MakePytorchSerializer() {
  return std::make_unique<pytorch::PytorchSerializer>();
}

}  // namespace tensorkeep
