#include "python/native/results.h"

#include <map>
#include <utility>

#include "fmt/core.h"
#include "python/native/memory.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/client/transfer/contents.h"

namespace tensorkeep::python {
namespace {

using nb::literals::operator""_a;

template <typename T>
nb::tuple Numbers(const std::vector<T>& values) {
  return nb::tuple(nb::cast(values));
}

nb::object TextOrNone(std::string_view text) {
  return text.empty() ? nb::none() : ToPython(text);
}

nb::object DTypeOrNone(const BlobSpec& spec) {
  return spec.is_tensor() ? ToPython(NameOf(spec.dtype)) : nb::none();
}

nb::object SavedFrom(const std::optional<Origin>& origin) {
  if (!origin || origin->type.empty()) return nb::none();
  if (origin->type == "cpu") return ToPython(origin->type);
  return ToPython(fmt::format("{}:{}", origin->type, origin->id.value_or(0)));
}

nb::object QuantizationOrNone(const std::optional<Quantization>& q) {
  if (!q) return nb::none();
  return ResultType("Quantization")("scales"_a = Numbers(q->scales),
                                    "zero_points"_a = Numbers(q->zero_points),
                                    "axis"_a = q->axis);
}

nb::object TupleOf(const BlobSpec& spec, const nb::object& memory) {
  return nb::make_tuple(spec.name, DTypeOrNone(spec), Numbers(spec.shape),
                        memory, QuantizationOrNone(spec.quantization));
}

}  // namespace

nb::object ResultType(const char* name) {
  // An import takes microseconds even of a loaded module, and sys.modules does
  // not.
  constexpr char kModule[] = "tensorkeep._types";
  const nb::handle loaded =
      PyDict_GetItemString(PyImport_GetModuleDict(), kModule);
  return loaded.is_valid()
             ? nb::object(loaded.attr(name))
             : nb::object(nb::module_::import_(kModule).attr(name));
}

void SetKeyword(const char* name, const nb::object& value, nb::dict& keywords) {
  // Python matches an interned name to its parameter by address.
  const nb::object key = nb::steal(PyUnicode_InternFromString(name));
  if (!key.is_valid()) throw nb::python_error();
  keywords[key] = value;
}

nb::object ToPython(std::string_view text) {
  PyObject* result = PyUnicode_DecodeUTF8(
      text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace");
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object ToPython(absl::Time time) {
  return ResultType("time_of")(absl::ToUnixMicros(time));
}

nb::object ToPython(absl::Duration duration) {
  return ResultType("timedelta")("microseconds"_a =
                                     absl::ToInt64Microseconds(duration));
}

nb::object ToPython(const Metadata& metadata) { return nb::cast(metadata); }

nb::object ToPython(const client::Tag& tag) {
  return nb::make_tuple(ToPython(tag.name), tag.version);
}

nb::object ToPython(const std::vector<client::BlobInfo>& blobs) {
  const nb::object type = ResultType("BlobInfo");
  nb::dict by_name;
  for (const auto& [spec, digest] : blobs) {
    nb::list lod;
    for (const auto& level : spec.lod) lod.append(Numbers(level));
    const nb::object name = ToPython(spec.name);
    // By position, since there may be a million.
    by_name[name] = type(name, ToPython(NameOf(spec.kind)), DTypeOrNone(spec),
                         Numbers(spec.shape), spec.bytes, digest,
                         SavedFrom(spec.origin), TextOrNone(spec.type_name),
                         nb::tuple(lod), QuantizationOrNone(spec.quantization));
  }
  return by_name;
}

nb::object ToPython(const std::vector<client::BlobDiff>& diffs) {
  const auto dtype = [](const std::optional<BlobSpec>& spec) {
    return spec ? DTypeOrNone(*spec) : nb::none();
  };
  const auto shape = [](const std::optional<BlobSpec>& spec) -> nb::object {
    return spec ? nb::object(Numbers(spec->shape)) : nb::none();
  };
  nb::dict by_name;
  for (const client::BlobDiff& diff : diffs) {
    by_name[ToPython(diff.name)] = ResultType("BlobDiff")(
        "name"_a = diff.name, "change"_a = ToPython(ChangeName(diff.change)),
        "dtypes"_a = nb::make_tuple(dtype(diff.before), dtype(diff.after)),
        "shapes"_a = nb::make_tuple(shape(diff.before), shape(diff.after)),
        "count"_a = diff.count, "changed_count"_a = diff.changed_count,
        "nonfinite_count"_a = diff.nonfinite_count,
        "max_difference"_a = diff.max_difference);
  }
  return by_name;
}

nb::object ToPython(const std::vector<client::FileDiff>& diffs) {
  nb::dict by_path;
  for (const auto& [path, change] : diffs) {
    by_path[ToPython(path)] = ToPython(ChangeName(change));
  }
  return by_path;
}

nb::object ToPython(const client::Manifest& manifest) {
  nb::dict extra;
  extra["why_empty"] = TextOrNone(MessageOf(client::CheckHasBlobs(manifest)));
  return InstanceOf(manifest, extra);
}

nb::object ToPython(const client::Commit& commit) {
  return nb::make_tuple(ToPython(commit.version), ToList(commit.notices));
}

nb::object ToPython(const client::Pinned& pinned) {
  return nb::make_tuple(ToPython(pinned.pin), ToList(pinned.notices));
}

nb::object ToPython(const client::Pulled& pulled) {
  return nb::make_tuple(InstanceOf(pulled), ToList(pulled.notices));
}

nb::object ToPython(const client::Model& model, bool read_only) {
  nb::list blobs;
  // Tied blobs get one Memory, by which Python knows them.
  std::map<const char*, nb::object> memories;
  for (const Blob& blob : model.blobs) {
    nb::object memory = nb::cast(Memory(blob.buffer(), read_only));
    if (!model.ties.empty() && blob.buffer().size() > 0)
      memory = memories.try_emplace(blob.buffer().data(), memory).first->second;
    blobs.append(TupleOf(blob.spec(), memory));
  }
  return nb::make_tuple(model.metadata, blobs, ToList(model.notices));
}

nb::object ToPython(const Blob& blob) {
  return TupleOf(blob.spec(), nb::cast(Memory(blob.buffer())));
}

}  // namespace tensorkeep::python
