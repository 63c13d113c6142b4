#include "tests/serializers/conformance/samples.h"

#include <utility>

#include "tests/serializers/conformance/differences.h"
#include "tests/serializers/flax/files.h"
#include "tests/serializers/gguf/files.h"
#include "tests/serializers/graphengine/om_file.h"
#include "tests/serializers/harness.h"
#include "tests/serializers/keras/hdf5_file.h"
#include "tests/serializers/pytorch/dcp_files.h"

namespace tensorkeep::conformance {
namespace {

// Files that no encoder of ours writes. A format that only decodes needs one.
std::vector<Folder> HandMadeSamplesOf(std::string_view format) {
  if (format == "gguf") {
    return {gguf::SplitModel(),
            {{"big.gguf", gguf::WithEveryValue(true).Floats("w", 3).Build()}}};
  }
  if (format == "pytorch") {
    const std::string state =
        pytorch::Dict({{"byte", pytorch::ByteAt(1)},
                       {"transposed", pytorch::View(pytorch::Storage("0"), 0,
                                                    {3, 2}, {1, 3})}});
    return {
        {{"m.pt", pytorch::ZipCheckpoint(state)}},
        {{"m.pt", zip::ZipFile(pytorch::MembersOf(state), {.deflated = true})}},
        {{"m.pt", pytorch::OlderCheckpoint(state, 6, "abcdef")}}};
  }
  if (format == "pytorch.dcp") return {pytorch::SampleDcpFolder()};
  if (format == "flax") return {{{"m.msgpack", flax::SampleTree()}}};
  if (format == "keras") {
    using hdf5::GroupForm;
    return {{{"m.h5", hdf5::SampleFile(GroupForm::kSymbolTable)}},
            {{"m.weights.h5", hdf5::SampleFile(GroupForm::kLinksInHeap)}},
            {{"m.keras",
              zip::ZipFile({{"model.weights.h5",
                             hdf5::SampleFile(GroupForm::kLinksInHeader)}})}}};
  }
  if (format == "graphengine.om") {
    // One Const node, whose int8 [2] is at offset 4 of the weights.
    const std::string model = *FromHex(
        "3a2a0a016732250a01771205436f6e737452190a0576616c75651210620e0a0c"
        "10031a030a01025802900104");
    return {{{"m.om", graphengine::OmFile({{{0, model}, {1, "....hi"}}})}}};
  }
  return {};
}

}  // namespace

void AddTensor(std::string name, DType dtype, Shape shape, HeldBlobs& blobs) {
  std::string bytes;
  if (dtype == DType::kString) {
    std::vector<std::string> strings(Must(ElementCount(shape)));
    for (size_t i = 0; i < strings.size(); ++i)
      strings[i] = Pattern(i * 67 % 140, i);
    bytes = EncodeStrings(strings);
  } else {
    bytes = Pattern(Must(ByteSize(dtype, shape)), blobs.held.size() + 1);
  }
  if (dtype == DType::kBool) {
    for (char& byte : bytes) byte = static_cast<char>(byte % 3 == 0);
  }
  blobs.Add(
      {.name = std::move(name), .dtype = dtype, .shape = std::move(shape)},
      std::move(bytes));
}

void AddGraph(std::string name, std::string_view framework, int nodes,
              HeldBlobs& blobs) {
  const bool names_values = framework != kGraphEngine;
  Graph graph{.name = "chain"};
  for (int i = 0; i < nodes; ++i) {
    const std::string value = fmt::format("value{}", i);
    Node node{.name = fmt::format("node{}", i),
              .op_type = i == 0 ? "Data" : "Relu",
              .inputs = graph.outputs,
              .outputs = {value}};
    node.attributes.Set("index", i);
    node.attributes.Set("alpha", 0.5F);
    node.attributes.Set("pads", std::vector<int64_t>{1, -2});
    node.attributes.Set("order", std::string("NCHW"));
    graph.outputs = {{node.name, 0, names_values ? value : ""}};
    graph.nodes.push_back(std::move(node));
  }
  const GraphModel model{std::string(framework), {std::move(graph)}};
  blobs.Add({.name = std::move(name),
             .kind = BlobKind::kGraph,
             .type_name = model.framework},
            Must(model.Serialize()));
}

std::vector<EncodeOptions> VariantsOf(std::string_view format) {
  std::vector<EncodeOptions> variants = {
      {}, {.metadata = {{"author", "Zoë"}}, .shard_bytes = 32}};
  for (const Metadata& options : DifferencesOf(format).variants)
    variants.push_back({.format_options = options});
  return variants;
}

absl::StatusOr<HeldBlobs> CarryWhatFits(std::string_view format,
                                        const HeldBlobs& offered,
                                        const EncodeOptions& options) {
  HeldBlobs carried;
  for (size_t i = 0; i < offered.held.size(); ++i) {
    HeldBlobs more = carried;
    more.Add(offered.held[i], offered.contents[i]);
    const absl::Status status = RoundTrip(format, more, options).status();
    if (ReasonOf(status) == Reason::kCannotExport) continue;
    TK_RETURN_IF_ERROR(status);
    carried = std::move(more);
  }
  return carried;
}

HeldBlobs SampleBlobs(std::string_view format, const EncodeOptions& options) {
  HeldBlobs blobs;
  AddTensor("weight", DType::kFloat32, {2, 3}, blobs);
  AddTensor("steps", DType::kInt64, {3}, blobs);
  AddTensor("half", DType::kFloat16, {2}, blobs);
  AddTensor("words", DType::kString, {2}, blobs);
  AddTensor("blocks", DType::kQ4_0, {32}, blobs);
  AddTensor("sequences", DType::kInt32, {3, 1}, blobs);
  blobs.held.back().lod = {{0, 1, 3}};
  AddTensor("quantized", DType::kUint8, {4}, blobs);
  blobs.held.back().quantization = {{0.25}, {3}};
  blobs.Add(BlobSpec::ForBytes("note", "string", 0), "some text");
  for (const std::string_view framework : {kCaffe2, kGraphEngine, kOnnx})
    AddGraph(std::string(framework), framework, 2, blobs);
  absl::StatusOr<HeldBlobs> carried = CarryWhatFits(format, blobs, options);
  EXPECT_THAT(carried, IsOk());
  return std::move(carried).value_or(HeldBlobs());
}

std::vector<Push> SamplesOf(const FormatInfo& format) {
  std::vector<Push> samples;
  for (Folder& folder : HandMadeSamplesOf(format.name))
    samples.push_back({std::move(folder)});
  if (!format.can_encode) return samples;
  for (const EncodeOptions& options : VariantsOf(format.name)) {
    absl::StatusOr<Push> push =
        RoundTrip(format.name, SampleBlobs(format.name, options), options);
    EXPECT_THAT(push, IsOk());
    if (push.ok() && (samples.empty() || samples.back().folder != push->folder))
      samples.push_back(*std::move(push));
  }
  return samples;
}

void KeepAsSeeds(const Push& push) {
  if (SeedFolder() == nullptr) return;
  for (const auto& [path, bytes] : push.folder)
    EXPECT_THAT(DecodeFile(push.Declare(path), bytes, push.folder), IsOk());
}

}  // namespace tensorkeep::conformance
