#include "tensorkeep/serializers/pytorch/tensors.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include <iterator>
#include <set>
#include "tensorkeep/base/error.h"
#include "tensorkeep/serializers/npy/array.h"
#include "tensorkeep/serializers/pytorch/globals.h"
#include "tensorkeep/serializers/pytorch/numpy.h"
#include "tensorkeep/serializers/pytorch/rebuild.h"
#include "tensorkeep/serializers/serializer.h"
#include "tensorkeep/serializers/zip/member.h"

namespace tensorkeep::pytorch {
namespace {

using Arguments = std::span<const Value* const>;

absl::Status MalformedTensor(std::string_view what) {
  return Error(Reason::kDamagedFile, "its {} is malformed", what);
}

absl::StatusOr<Rebuild> Unwrap(const Value& outermost) {
  Rebuild rebuild = Rebuild::Of(outermost);
  if (rebuild.is_view()) return rebuild;
  const char* why = "it is rebuilt in a way that is not known";
  if (rebuild.maker == Maker::kSparse) why = "it is sparse or nested";
  if (rebuild.maker == Maker::kMeta)
    why = "it is on the meta device, and has no values";
  if (outermost.kind == Value::Kind::kPersistent) why = "it is a bare storage";
  return MakeError(Reason::kUnsupportedContent, why);
}

// torch negates and conjugates lazily: it saves the original values with a
// flag, so the bytes of a flagged tensor are not its values.
absl::Status CheckFlags(const Rebuild& rebuild) {
  const size_t position = rebuild.maker == Maker::kTensorV2 ? 6 : 7;
  if (rebuild.arguments.size() <= position) return absl::OkStatus();
  const std::vector<const Value*>& flags = rebuild.arguments[position]->items;
  if (flags.empty()) return absl::OkStatus();
  return Error(
      Reason::kUnsupportedContent,
      "it has the flag {}; resolve_conj() and resolve_neg() clear theirs",
      Quote(flags.front()->text));
}

absl::StatusOr<std::vector<uint64_t>> ReadCounts(const Value& tuple,
                                                 std::string_view what) {
  if (!tuple.is_sequence()) return MalformedTensor(what);
  if (tuple.items.size() > kMaxRank) {
    return Error(Reason::kUnsupportedContent,
                 "its rank is above the limit of {}", kMaxRank);
  }
  std::vector<uint64_t> counts;
  for (const Value* item : tuple.items) {
    if (!item->is_count()) return MalformedTensor(what);
    counts.push_back(item->integer);
  }
  return counts;
}

// "cuda:0" or "cpu".
Origin OriginOf(std::string_view device) {
  const size_t colon = std::min(device.find(':'), device.size());
  Origin origin{.type = std::string(device.substr(0, colon))};
  if (colon == device.size()) return origin;
  const std::optional<uint64_t> id = ParseUint(device.substr(colon + 1));
  if (id && *id <= INT32_MAX) origin.id = static_cast<int32_t>(*id);
  return origin;
}

// Fills in the shape and size of the spec, which has its dtype.
absl::Status ReadView(const Value& shape, const Value& strides,
                      TensorView& tensor) {
  const DTypeInfo& info = InfoOf(tensor.spec.dtype);
  StridedView& view = tensor.view;
  view.element_bytes = info.block_bytes;
  TK_ASSIGN_OR_RETURN(view.shape, ReadCounts(shape, "shape"));
  TK_ASSIGN_OR_RETURN(view.strides, ReadCounts(strides, "list of strides"));
  if (view.strides.size() != view.shape.size())
    return MalformedTensor("list of strides");
  tensor.spec.shape = view.shape;
  if (info.block_elements > 1) {  // torch counts 4-bit floats in pairs.
    if (view.shape.empty()) tensor.spec.shape = {1};
    tensor.spec.shape.back() *= info.block_elements;
  }
  TK_ASSIGN_OR_RETURN(tensor.spec.bytes,
                      OrDamaged(ByteSize(info.dtype, tensor.spec.shape)));
  return absl::OkStatus();
}

// `first` counts elements.
absl::Status PlaceInStorage(uint64_t first, TensorView& tensor) {
  if (tensor.spec.bytes == 0) return absl::OkStatus();
  const uint64_t size = tensor.storage->size;
  const uint32_t element_bytes = tensor.view.element_bytes;
  const std::optional<uint64_t> span = tensor.view.Span();
  if (!span || first > size / element_bytes ||
      *span > size - first * element_bytes) {
    return Error(
        Reason::kDamagedFile,
        "{} with strides {} from element {} runs past its storage of {} bytes",
        tensor.spec.TypeText(), FormatShape(tensor.view.strides), first, size);
  }
  tensor.span = {first * element_bytes, *span};
  return absl::OkStatus();
}

class Describer {
 public:
  Describer(const Checkpoint& checkpoint, Source& file, Heap& heap)
      : checkpoint_(checkpoint), file_(file), heap_(heap) {}

  absl::StatusOr<TensorView> Describe(const Value& call) {
    if (MakerNamed(call.CalleeName()) == Maker::kNumpyArray)
      return DescribeArray(call);
    TK_ASSIGN_OR_RETURN(const Rebuild rebuild, Unwrap(call));
    TK_ASSIGN_OR_RETURN(TensorView tensor, Locate(rebuild));
    if (rebuild.maker == Maker::kQuantized) {
      TK_ASSIGN_OR_RETURN(tensor.spec.quantization,
                          ReadQuantizer(rebuild.arguments[4]->items, tensor));
    }
    return tensor;
  }

 private:
  absl::StatusOr<TensorView> DescribeArray(const Value& call) const {
    TK_ASSIGN_OR_RETURN(const PickledArray array, ReadPickledArray(call));
    const npy::Header& header = array.header;
    return TensorView{.spec = {.bytes = header.data_bytes,
                               .dtype = header.dtype,
                               .shape = header.shape},
                      .storage = &checkpoint_.pickled,
                      .span = array.data,
                      .view = npy::Array{header}.View(),
                      .big_endian = header.big_endian,
                      .as_utf8 = array.as_utf8};
  }

  absl::StatusOr<TensorView> Locate(const Rebuild& rebuild) {
    const Arguments arguments = rebuild.arguments;
    TK_RETURN_IF_ERROR(CheckFlags(rebuild));
    TK_ASSIGN_OR_RETURN(const StorageRef ref, ReadStorageRef(*arguments[0]));
    const auto storage = checkpoint_.storages.find(ref.key);
    if (storage == checkpoint_.storages.end()) {
      return Error(Reason::kDamagedFile, "its storage {} is missing",
                   Quote(ref.key));
    }
    const std::optional<DType> dtype =
        rebuild.maker == Maker::kTensorV3
            ? DTypeNamed(arguments[6]->GlobalName())
            : ref.dtype;
    if (!dtype && arguments[6]->kind == Value::Kind::kGlobal) {
      return Error(Reason::kUnsupportedContent, "no tensor has the dtype {}",
                   Quote(arguments[6]->text));
    }
    if (!dtype || (rebuild.device && rebuild.device_dtype != dtype))
      return MalformedTensor("dtype");
    if (!arguments[1]->is_count()) return MalformedTensor("offset");

    TensorView tensor{
        .spec = {.dtype = *dtype,
                 .origin = OriginOf(rebuild.device.value_or(ref.device))},
        .storage = &storage->second};
    TK_RETURN_IF_ERROR(ReadView(*arguments[2], *arguments[3], tensor));
    TK_RETURN_IF_ERROR(
        PlaceInStorage(ref.first + arguments[1]->integer, tensor));
    tensor.big_endian = checkpoint_.big_endian && tensor.view.element_bytes > 1;
    return tensor;
  }

  // (scheme, scale, zero point), or (scheme, scales, zero points, axis).
  absl::StatusOr<Quantization> ReadQuantizer(Arguments fields,
                                             TensorView& owner) {
    Quantization quantization;
    std::vector<int64_t> zero_points;
    if (fields.size() == 3 && fields[1]->kind == Value::Kind::kFloat &&
        fields[2]->kind == Value::Kind::kInteger) {
      quantization.scales = {fields[1]->real};
      zero_points = {fields[2]->integer};
    } else if (fields.size() == 4 && fields[3]->is_count() &&
               std::cmp_less(fields[3]->integer, kMaxRank)) {
      quantization.axis = static_cast<uint32_t>(fields[3]->integer);
      TK_ASSIGN_OR_RETURN(quantization.scales,
                          ReadChannels<double>(*fields[1], owner));
      TK_ASSIGN_OR_RETURN(zero_points,
                          ReadChannels<int64_t>(*fields[2], owner));
    } else {
      return MalformedTensor("quantizer");
    }
    for (const int64_t zero_point : zero_points) {
      if (!std::in_range<int32_t>(zero_point))
        return MalformedTensor("zero point");
      quantization.zero_points.push_back(static_cast<int32_t>(zero_point));
    }
    return quantization;
  }

  // The values of a tensor that has one for each channel.
  template <typename T>
  absl::StatusOr<std::vector<T>> ReadChannels(const Value& call,
                                              TensorView& owner) {
    TK_ASSIGN_OR_RETURN(const Rebuild rebuild, Unwrap(call));
    TK_ASSIGN_OR_RETURN(const TensorView tensor, Locate(rebuild));
    if (tensor.spec.dtype != kDTypeOf<T> || !tensor.view.IsRowMajor() ||
        tensor.storage->size > kMaxQuantizationChannels * sizeof(T)) {
      return Error(
          Reason::kUnsupportedContent,
          "its scales and zero points are not plain float64 and int64, "
          "for at most {} channels",
          kMaxQuantizationChannels);
    }
    owner.quantizer_storages.push_back(tensor.storage);
    // Many tensors may share them, and the file is to be read only once.
    const auto [held, added] = held_.try_emplace(tensor.storage);
    TK_RETURN_IF_ERROR(
        heap_.Take(tensor.span.size + (added ? tensor.storage->size : 0)));
    if (added) {
      TK_ASSIGN_OR_RETURN(held->second,
                          zip::Member(file_, *tensor.storage)
                              .ReadString(0, tensor.storage->size));
    }
    MemorySource bytes(
        Bytes(nullptr, held->second).Sub(tensor.span.offset, tensor.span.size));
    SwappedSource swapped(bytes, kDTypeOf<T>);
    Source& ordered = tensor.big_endian ? static_cast<Source&>(swapped) : bytes;
    std::vector<T> values(tensor.span.size / sizeof(T));
    TK_RETURN_IF_ERROR(ordered.ReadInto(0, AsWritableChars(std::span(values))));
    return values;
  }

  const Checkpoint& checkpoint_;
  Source& file_;
  Heap& heap_;
  std::map<const zip::Entry*, std::string> held_;
};

// The walk misses a tensor that is a key of a dict, or a member of a set.
void SkipUnusedStorages(const Checkpoint& checkpoint, const Flattened& state,
                        std::span<const TensorView> tensors,
                        Findings& findings) {
  if (findings.has_skipped()) return;  // That most likely explains them.
  std::set<const zip::Entry*> of_quantizers;
  for (const TensorView& tensor : tensors)
    of_quantizers.insert(tensor.quantizer_storages.begin(),
                         tensor.quantizer_storages.end());
  for (const auto& [key, storage] : checkpoint.storages) {
    if (!state.storages.contains(key) && !of_quantizers.contains(&storage))
      findings.Skip(key, "it is a storage that no named value uses");
  }
}

}  // namespace

absl::StatusOr<std::vector<TensorView>> FindTensors(
    const Checkpoint& checkpoint, const Naming& naming, Source& file,
    Findings& findings, Heap& heap) {
  TK_ASSIGN_OR_RETURN(const Flattened state,
                      Flatten(checkpoint.pickle, naming, findings, heap));
  TK_RETURN_IF_ERROR(heap.Take(2 * state.tensors.size() * sizeof(TensorView)));
  std::vector<TensorView> views;
  Describer describer(checkpoint, file, heap);
  for (const NamedTensor& tensor : state.tensors) {
    const auto add = [&]() -> absl::Status {
      TK_ASSIGN_OR_RETURN(TensorView view, describer.Describe(*tensor.call));
      TK_RETURN_IF_ERROR(CheckFoundName(tensor.name));
      view.spec.name = tensor.name;
      TK_RETURN_IF_ERROR(CheckDecoded(view.spec));
      views.push_back(std::move(view));
      return absl::OkStatus();
    };
    const size_t before = views.size();
    TK_RETURN_IF_ERROR(About("tensor", tensor.name,
                             findings.SkipIfUnsupported(tensor.name, add())));
    if (views.size() == before) continue;
    const BlobSpec& spec = views.back().spec;
    TK_RETURN_IF_ERROR(heap.Take(3 * spec.name.size() +
                                 (spec.origin ? spec.origin->type.size() : 0) +
                                 4 * spec.shape.size() * sizeof(uint64_t)));
  }
  SkipUnusedStorages(checkpoint, state, views, findings);
  if (checkpoint.constants != nullptr) {
    TK_ASSIGN_OR_RETURN(std::vector<TensorView> constants,
                        FindTensors(*checkpoint.constants, {"CONSTANTS", true},
                                    file, findings, heap));
    std::ranges::move(constants, std::back_inserter(views));
  }
  return views;
}

}  // namespace tensorkeep::pytorch
