#include "tests/fuzz/targets.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "tensorkeep/base/record.h"
#include "tensorkeep/client/op_spec/op_spec.h"
#include "tensorkeep/serializers/pickle_globals.h"
#include "tensorkeep/tensor/codec/codec.h"
#include "tensorkeep/tensor/codec/shuffle.h"
#include "tensorkeep/tensor/codec/sorted_delta.h"
#include "tensorkeep/tensor/graph/graph.h"
#include "tests/fuzz/heap_meter.h"
#include "tests/serializers/conformance/round_trip.h"
#include "tests/serializers/packed_files.h"
#include "tests/tensor/weights.h"

namespace tensorkeep::fuzz {
namespace {

constexpr uint64_t kBudgetBytes = 64 * kMiB;
constexpr uint64_t kRoomBytes = 256 * kKiB;

// What a parser may hold without reserving it, and what its sink holds.
constexpr uint64_t kUnreservedBytes = 12 * kMiB;

absl::Status CheckHeap(const HeapMeter& meter, uint64_t reserved) {
  // A vector that doubles holds its old items and its new room at once.
  const uint64_t allowed =
      kUnreservedBytes + 2 * std::min(reserved, kBudgetBytes);
  if (meter.peak_bytes() <= allowed) return absl::OkStatus();
  return absl::InternalError(fmt::format("{} were held, but {} reserved",
                                         FormatBytes(meter.peak_bytes()),
                                         FormatBytes(reserved)));
}

absl::StatusOr<Collected> DecodeMetered(const InputFile& file,
                                        const Folder& folder) {
  Collected sink;
  sink.budget = kBudgetBytes;
  sink.room = kRoomBytes;
  const HeapMeter meter;
  absl::Status status = DecodeChecked(file, folder, sink);
  TK_RETURN_IF_ERROR(CheckHeap(meter, sink.reserved));
  if (!status.ok()) return status;
  return sink;
}

// Decodes the files, groups them into sets, and encodes and decodes each again.
absl::Status FuzzPush(const conformance::Push& push) {
  TK_ASSIGN_OR_RETURN(std::vector<DecodedSet> sets,
                      DecodeSets(push.folder, [&](const std::string& path) {
                        return DecodeMetered(push.Declare(path), push.folder);
                      }));
  for (DecodedSet& set : sets) {
    if (set.plan.format.empty()) continue;  // A model that is only kept.
    set.blobs.budget = kBudgetBytes;
    absl::Status status = conformance::RoundTripAgain(set, push).status();
    if (absl::IsInternal(status) && conformance::StandsAlone(set, push))
      return status;
  }
  return absl::OkStatus();
}

// `show` reads the pickles of any file, whether or not it decodes.
absl::Status FuzzGlobals(const std::string& path, const Folder& folder) {
  Collected context;
  context.budget = kBudgetBytes;
  context.folder = &folder;
  const HeapMeter meter;
  const absl::Status status =
      FindPickleGlobals(path, *context.OpenOther(path), context).status();
  TK_RETURN_IF_ERROR(CheckHeap(meter, context.reserved));
  if (status.ok() || RanOut(status)) return absl::OkStatus();
  return absl::InternalError("the globals were not listed: " +
                             MessageOf(status));
}

// The first file is named as `format`, and any others are recognised.
absl::Status FuzzFormat(const std::string& format, std::string_view input) {
  auto [file, folder] = PackedFiles::Unpack(input);
  file.format = format;
  if (format.starts_with("pytorch"))
    TK_RETURN_IF_ERROR(FuzzGlobals(file.path, folder));
  return FuzzPush({std::move(folder), {{file.path, file}}});
}

absl::Status FuzzFolder(std::string_view input) {
  const conformance::Push push{PackedFiles::Unpack(input).folder};
  std::vector<InputFile> declared;
  for (const auto& [path, bytes] : push.folder)
    declared.push_back(push.Declare(path));
  if (Registry::Default().GuessPrimaryBytes(declared) > input.size())
    return absl::InternalError("the primary set is larger than its folder");
  return FuzzPush(push);
}

// The blob of a graph, and a tensor for each name that it refers to.
HeldBlobs BlobsFor(const GraphModel& model, std::string_view bytes) {
  std::set<std::string> names;
  for (const Graph& graph : model.graphs) {
    for (const Weight& weight : graph.weights) names.insert(weight.blob);
    for (const Node& node : graph.nodes) {
      for (const Attribute& attribute : node.attributes.all()) {
        if (attribute.type == Attribute::Type::kTensor)
          names.insert(attribute.strings.begin(), attribute.strings.end());
      }
    }
  }
  HeldBlobs blobs;
  blobs.budget = kBudgetBytes;
  blobs.Add(
      {.name = "graph", .kind = BlobKind::kGraph, .type_name = model.framework},
      std::string(bytes));
  for (const std::string& name : names) {
    if (ValidateBlobName(name).ok())
      blobs.Add({.name = name, .dtype = DType::kFloat32}, "abcd");
  }
  return blobs;
}

// A graph blob may come from a client, and then reaches any encoder.
absl::Status FuzzGraph(std::string_view input) {
  absl::StatusOr<GraphModel> model = GraphModel::Parse(input);
  TK_RETURN_IF_ERROR(CheckedError(model.status()));
  const HeldBlobs blobs = BlobsFor(*model, input);
  for (const FormatInfo& format : Registry::Default().Formats()) {
    const absl::Status status =
        CheckedError(EncodeFolder(format.name, blobs).status());
    if (absl::IsInternal(status)) return About("format", format.name, status);
  }

  for (const Graph& graph : model->graphs) BoundaryOf(*model, graph);
  TidyBoundary(*model);
  const absl::StatusOr<std::string> bytes = model->Serialize();
  if (!bytes.ok())
    return absl::InternalError("once tidied: " + MessageOf(bytes.status()));
  const absl::StatusOr<GraphModel> again = GraphModel::Parse(*bytes);
  if (again.ok() && *again == *model) return absl::OkStatus();
  return absl::InternalError("the graph does not parse back to itself");
}

absl::Status FuzzOpSpec(std::string_view input) {
  const HeapMeter meter;
  const absl::StatusOr<std::vector<OpSpec>> blocks = ParseOpSpecs(input);
  TK_RETURN_IF_ERROR(CheckHeap(meter, 0));
  if (!blocks.ok()) {
    const std::string message = MessageOf(blocks.status());
    if (message.starts_with("line ")) return CheckedError(blocks.status());
    return absl::InternalError("an error has no place: " + message);
  }
  for (const OpSpec& block : *blocks) {
    const std::string text = block.DebugString();
    const absl::StatusOr<std::vector<OpSpec>> again = ParseOpSpecs(text);
    if (!again.ok() || again->size() != 1 ||
        again->front().DebugString() != text)
      return absl::InternalError("this does not parse back to itself: " + text);
    for (const InputSpec& spec : block.inputs) {
      if (!spec.tensor.Validate().ok())
        return absl::InternalError("an input is invalid: " + text);
    }
  }
  return absl::OkStatus();
}

// Decodes the input as a frame; then codes it as plain bytes, and decodes that.
absl::Status FuzzCodec(std::string_view input) {
  RecordReader head(input);
  head.Uint();
  // Exactly as large, so that the sanitizer sees a write past the end.
  std::vector<char> out(std::min<uint64_t>(head.Uint(), 64 * kKiB));
  const std::vector<char> zeros(out.size());
  codec::Expand(input, out, {zeros.data(), zeros.size()}).IgnoreError();

  const std::string_view plain = input.substr(0, input.size() / 2);
  const std::string_view base = input.substr(input.size() - plain.size());
  const codec::Element element = codec::Element::OfFrame(input);
  for (const std::optional<std::string>& frame :
       {codec::Compress(plain, codec::Element::Guess(plain)),
        codec::Compress(plain, element),
        codec::CompressAgainst(plain, base, element)}) {
    std::vector<char> back(plain.size());
    if (frame && (!codec::Expand(*frame, back, base).ok() ||
                  !std::ranges::equal(back, plain))) {
      return absl::InternalError("a frame does not give its bytes back");
    }
  }
  return absl::OkStatus();
}

// Applies the input to weights, as a sorted delta; then codes it as two halves.
// Its first byte is the number of pairs of elements.
absl::Status FuzzSortedDelta(std::string_view input) {
  if (input.empty()) return absl::OkStatus();
  const std::string weights =
      Weights(4 * static_cast<size_t>(static_cast<uint8_t>(input.front())), 1);
  const std::string_view base =
      input.substr(0, input.size() / 8 * 4).substr(0, kMaxChunkBytes);
  const std::string_view plain = input.substr(input.size() - base.size());
  for (const codec::Element element :
       {codec::Element{2, true}, codec::Element{2}, codec::Element{4, true}}) {
    std::set<std::optional<std::vector<char>>> results;
    for (const auto with : codec::kAllInstructions) {
      std::vector<char> out(weights.begin(), weights.end());
      RecordReader in(input.substr(1));
      codec::ApplySorted(element, in, out, with);
      results.insert(in.ok() ? std::optional(out) : std::nullopt);
    }
    if (results.size() > 1)
      return absl::InternalError("the instructions give different results");
    if (base.empty()) continue;

    const size_t count = base.size() / element.width;
    std::string changed((count + 7) / 8, '\0');
    std::vector<char> steps(base.size() + element.width);
    std::vector<char> out(base.begin(), base.end());
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): by `count`.
    codec::Subtract(element.width, plain.data(), out.data(), count,
                    changed.data(), steps.data());
    std::string part;
    codec::WriteSorted(element, base, changed, steps.data(), part);
    RecordReader in(part);
    codec::ApplySorted(element, in, out);
    if (!in.done() || !std::ranges::equal(out, plain))
      return absl::InternalError("a delta does not give its bytes back");
  }
  return absl::OkStatus();
}

}  // namespace

std::map<std::string, Target> AllTargets() {
  std::map<std::string, Target> targets = {{"codec", FuzzCodec},
                                           {"codec.sorted", FuzzSortedDelta},
                                           {"folder", FuzzFolder},
                                           {"graph", FuzzGraph},
                                           {"op_spec", FuzzOpSpec}};
  for (const FormatInfo& format : Registry::Default().Formats()) {
    if (format.can_decode)
      targets[format.name] = std::bind_front(FuzzFormat, format.name);
  }
  targets.merge(HubTargets());
  return targets;
}

}  // namespace tensorkeep::fuzz
