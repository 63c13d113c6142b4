#include <memory>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/serializers/file_names.h"
#include "tensorkeep/serializers/formats.h"
#include "tensorkeep/serializers/graphs.h"
#include "tensorkeep/serializers/onnx/encoder.h"
#include "tensorkeep/serializers/onnx/graph.h"
#include "tensorkeep/serializers/onnx/probe.h"
#include "tensorkeep/serializers/onnx/tensor_reader.h"
#include "tensorkeep/serializers/proto/bulk_finder.h"
#include "tensorkeep/serializers/proto/message_file.h"

namespace tensorkeep {
namespace onnx {
namespace {

// A file that is cut between two fields still parses.
absl::Status CheckComplete(const pb::ModelProto& model) {
  if (model.has_bare_tensor()) return UsesOurField(model);
  if (!model.has_graph())
    return Error(Reason::kDamagedFile, "not an ONNX model: it has no graph");
  if (model.ir_version() >= kFirstIrWithOpsets &&
      model.opset_import().empty()) {
    return Error(Reason::kDamagedFile,
                 "the model imports no operator set, so it may be truncated");
  }
  return absl::OkStatus();
}

// A bare tensor is read as the initializer of an otherwise empty model.
absl::Status ReadMessage(Source& bytes, proto::MessageFile& file,
                         pb::ModelProto& model) {
  TK_ASSIGN_OR_RETURN(const std::string probe, ReadHead(bytes, kProbeBytes));
  if (IsBareTensor(probe)) {
    model.set_bare_tensor(true);
    return file.Read(*model.mutable_graph()->add_initializer());
  }
  TK_RETURN_IF_ERROR(file.Read(model));
  return CheckComplete(model);
}

// Whether its blob and metadata are enough to write a bare tensor's file again.
bool BlobSaysAll(pb::TensorProto tensor, std::string_view path) {
  if (!tensor.has_blob() || HasExtension(path, kExtension)) return false;
  if (tensor.name() == tensor.blob() && tensor.name() != StemOf(path))
    tensor.clear_name();
  if (tensor.name().empty()) tensor.clear_name();
  tensor.clear_dims();
  tensor.clear_data_type();
  tensor.clear_raw_data();
  tensor.clear_blob();
  return tensor.ByteSizeLong() == 0;
}

// The graph keeps every entry, so those that cannot be metadata are not lost.
Metadata MetadataOf(const List<pb::Entry>& entries) {
  Metadata metadata;
  for (const pb::Entry& entry : entries)
    metadata.emplace(entry.key(), entry.value());
  std::erase_if(metadata, [](const auto& entry) {
    return !IsUtf8(entry.first) || !IsUtf8(entry.second);
  });
  ShrinkToLimit(metadata);
  return metadata;
}

class OnnxSerializer final : public Serializer {
 public:
  FormatInfo Info() const override {
    return {
        .name = std::string(kOnnx),
        .description = "An ONNX model with its external data, or one tensor",
        .extensions = {std::string(kExtension)},
        .export_options = {kExternalDataOption}};
  }

  Match Recognize(const InputFile& file,
                  std::string_view probe) const override {
    return MatchOf(file, probe);
  }

  bool Advance(Survey& survey, Excerpts& file,
               DecodeSink& /*sink*/) const override {
    const bool bare = IsBareTensor(ReadHead(file, kProbeBytes).value_or(""));
    proto::SurveyMessage(
        survey, file,
        bare ? *pb::TensorProto::descriptor() : *pb::ModelProto::descriptor());
    return true;
  }

  absl::Status Decode(const InputFile& input, Source& bytes,
                      DecodeSink& sink) const override {
    proto::MessageFile file(bytes, sink);
    pb::ModelProto message;
    TK_RETURN_IF_ERROR(ReadMessage(bytes, file, message));
    const bool bare = message.bare_tensor();

    UniqueNames names;
    TensorReader tensors(input.path, file, sink);
    TK_RETURN_IF_ERROR(
        tensors.Prepare(message, bare ? StemOf(input.path) : "unnamed", names));
    if (bare && BlobSaysAll(message.graph().initializer(0), input.path))
      return tensors.AddBlobs();

    sink.SetMetadata(
        MetadataOf(bare ? message.graph().initializer(0).metadata_props()
                        : message.metadata_props()));
    TK_ASSIGN_OR_RETURN(const GraphModel model, ToGraphModel(message, sink));
    TK_RETURN_IF_ERROR(tensors.AddBlobs());
    return AddGraph(names.Take(std::string(BaseNameOf(input.path))), model,
                    sink);
  }

  Capacity Holds() const override {
    return {.holds_dtype =
                [](DType dtype) { return FindElementType(dtype) != nullptr; },
            .graphs = true,
            .holds_type = [](std::string_view type) { return type == kOnnx; }};
  }

  absl::StatusOr<std::vector<EncodedFile>> Encode(
      BlobReader& blobs, std::span<const size_t> chosen,
      const EncodeOptions& options) const override {
    return EncodeModel(blobs, chosen, options);
  }
};

}  // namespace
}  // namespace onnx

std::unique_ptr<Serializer> MakeOnnxSerializer() {
  return std::make_unique<onnx::OnnxSerializer>();
}

}  // namespace tensorkeep
