// caffe2.tensors: a TensorProtos message, or one bare TensorProto.

#include <memory>
#include <unordered_set>
#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/serializers/caffe2/recognize.h"
#include "tensorkeep/serializers/caffe2/tensor.h"
#include "tensorkeep/serializers/caffe2/tensor_list.h"
#include "tensorkeep/serializers/formats.h"
#include "tensorkeep/serializers/graphs.h"
#include "tensorkeep/serializers/proto/bulk_finder.h"
#include "tensorkeep/serializers/proto/writer.h"
#include "tensorkeep/serializers/serializer.h"

namespace tensorkeep {

namespace caffe2 {
namespace {

constexpr std::string_view kBareVariant = "tensor";

// Whether the file is one TensorProto. A list starts with the tag of field 1,
// which is the byte '\n'.
bool IsBare(std::string_view head) {
  return !head.empty() && !head.starts_with('\n');
}

class TensorsSerializer final : public Serializer {
 public:
  FormatInfo Info() const override {
    return {.name = "caffe2.tensors",
            .description = "A list of tensors of Caffe2 (TensorProtos)"};
  }

  Match Recognize(const InputFile& /*file*/,
                  std::string_view probe) const override {
    return IsBare(probe) ? MatchTensorProto(probe) : MatchTensorProtos(probe);
  }

  bool Advance(Survey& survey, Excerpts& file,
               DecodeSink& /*sink*/) const override {
    const bool bare = IsBare(ReadHead(file, 1).value_or(""));
    proto::SurveyMessage(
        survey, file,
        bare ? *TensorProto::descriptor() : *TensorProtos::descriptor());
    return true;
  }

  absl::Status Decode(const InputFile& /*file*/, Source& bytes,
                      DecodeSink& sink) const override {
    TK_ASSIGN_OR_RETURN(const std::string head, ReadHead(bytes, 1));
    Decoding decoding(bytes, sink);
    TensorProtos list;
    TK_RETURN_IF_ERROR(IsBare(head) ? decoding.reader().Read(*list.add_protos())
                                    : decoding.reader().Read(list));
    TK_ASSIGN_OR_RETURN(std::vector<FoundBlob> tensors,
                        DecodeList(list, decoding));
    UniqueNames names;
    for (FoundBlob& tensor : tensors) {
      tensor.spec.name = names.Take(tensor.spec.name);
      TK_RETURN_IF_ERROR(decoding.Keep(std::move(tensor)));
    }
    return decoding.Finish(IsBare(head) ? kBareVariant : "");
  }

  Capacity Holds() const override { return {.holds_dtype = IsTensorDType}; }

  absl::StatusOr<std::vector<EncodedFile>> Encode(
      BlobReader& blobs, std::span<const size_t> chosen,
      const EncodeOptions& options) const override {
    TensorProtos list;
    std::unordered_set<std::string_view> earlier;
    for (const size_t blob : chosen) {
      std::string_view name = blobs.specs()[blob].name;
      if (!options.source_paths.empty() &&
          earlier.contains(WithoutRepeat(name)))
        name = WithoutRepeat(name);
      earlier.insert(name);
      TK_RETURN_IF_ERROR(
          AppendToList(blobs, blob, name, options.metadata, list));
    }
    proto::MessageWriter writer(blobs);
    TK_ASSIGN_OR_RETURN(
        Recipe out,
        chosen.size() == 1 && IsVariant(options.metadata, kBareVariant)
            ? writer.Write(list.protos(0))
            : writer.Write(list));
    TK_RETURN_IF_ERROR(proto::CheckMessageSize(out, "choose caffe2.minidb"));
    return std::vector{
        EncodedFile{options.PathOr("tensors.pb"), std::move(out)}};
  }
};

}  // namespace
}  // namespace caffe2

std::unique_ptr<Serializer> MakeCaffe2TensorsSerializer() {
  return std::make_unique<caffe2::TensorsSerializer>();
}

}  // namespace tensorkeep
