#include <memory>
#include <set>
#include <utility>

#include "tensorkeep/base/error.h"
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

// Flatten misses a tensor that is an attribute of another, a dict key or a
// member of a set, so report the storages that went unused.
void NotifyOfUnusedStorages(const Checkpoint& checkpoint,
                            std::span<const TensorView> tensors,
                            DecodeSink& sink) {
  std::set<const zip::Entry*> used;
  for (const TensorView& tensor : tensors) {
    used.insert(tensor.storage);
    used.insert(tensor.quantizer_storages.begin(),
                tensor.quantizer_storages.end());
  }
  if (used.size() == checkpoint.storages.size()) return;
  sink.Notify(fmt::format(
      "{} of its {} storages are not decoded, since no value of a dict, list "
      "or tuple uses them",
      checkpoint.storages.size() - used.size(), checkpoint.storages.size()));
}

class PytorchSerializer final : public Serializer {
 public:
  // It claims no extension, since other kinds of file use each of them.
  FormatInfo Info() const override {
    return {.name = std::string(kFormatName),
            .description =
                "A checkpoint of torch.save (.pt, .pth, .bin, .ckpt), or "
                "shards with an index",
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
    zip::SurveyMembers(survey, file, sink, [](const zip::Entry& entry) {
      return entry.name.find("/data/") != std::string::npos
                 ? std::optional(entry.data)
                 : std::nullopt;
    });
    return true;
  }

  absl::Status Decode(const InputFile& file, Source& bytes,
                      DecodeSink& sink) const override {
    Heap heap(sink);
    Checkpoint checkpoint;
    TK_RETURN_IF_ERROR(ReadCheckpoint(bytes, heap, sink, checkpoint));
    TK_ASSIGN_OR_RETURN(Flattened state,
                        Flatten(checkpoint.pickle, StemOf(file.path), heap));
    // An empty weight set could become the primary one.
    if (state.tensors.empty())
      return Error(Reason::kUnsupportedContent, "it holds no tensors");
    TK_ASSIGN_OR_RETURN(
        std::vector<TensorView> tensors,
        DescribeTensors(state.tensors, checkpoint, bytes, heap));
    NotifyOfUnusedStorages(checkpoint, tensors, sink);
    sink.SetMetadata(std::move(state.metadata));
    return AddTensors(std::move(tensors), bytes, sink);
  }
};

}  // namespace
}  // namespace pytorch

std::unique_ptr<Serializer> MakePytorchSerializer() {
  return std::make_unique<pytorch::PytorchSerializer>();
}

}  // namespace tensorkeep
