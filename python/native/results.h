// The results of the C++ client as Python values, most of them the classes of
// tensorkeep._types. All need the GIL.

#ifndef TENSORKEEP_PYTHON_NATIVE_RESULTS_H_
#define TENSORKEEP_PYTHON_NATIVE_RESULTS_H_

#include <concepts>
#include <optional>
#include <string_view>
#include <vector>

#include "python/native/call.h"
#include "tensorkeep/client/fields.h"

namespace tensorkeep::python {

// Bytes that are not UTF-8, as in a local path, become escapes.
nb::object ToPython(std::string_view text);

nb::object ToPython(absl::Time time);
nb::object ToPython(absl::Duration duration);
nb::object ToPython(const Metadata& metadata);
nb::object ToPython(const client::Tag& tag);  // A name and a version.
nb::object ToPython(const client::Manifest& manifest);

// These are dicts, by name or by path.
nb::object ToPython(const std::vector<client::BlobInfo>& blobs);
nb::object ToPython(const std::vector<client::BlobDiff>& diffs);
nb::object ToPython(const std::vector<client::FileDiff>& diffs);

// These are tuples that end in the notices: see tensorkeep/_native.pyi.
nb::object ToPython(const client::Commit& commit);
nb::object ToPython(const client::Pinned& pinned);
nb::object ToPython(const client::Pulled& pulled);
nb::object ToPython(const client::Model& model, bool read_only = false);

// Its name, dtype, shape and Memory.
nb::object ToPython(const Blob& blob);

nb::object ToPython(std::integral auto number) { return nb::cast(number); }
inline nb::object ToPython(double number) { return nb::cast(number); }

template <client::Listed T>
nb::object ToPython(const T& result);

template <typename T>
nb::object ToPython(const std::optional<T>& value) {
  return value ? ToPython(*value) : nb::none();
}

template <typename T>
nb::list ToList(const std::vector<T>& values) {
  nb::list list;
  for (const T& value : values) list.append(ToPython(value));
  return list;
}

template <typename T>
nb::object ToPython(const std::vector<T>& values) {
  return nb::tuple(ToList(values));
}

// A class or function of tensorkeep._types.
nb::object ResultType(const char* name);

void SetKeyword(const char* name, const nb::object& value, nb::dict& keywords);

// An instance of the class that is named like T, by its list in fields.h.
// `keywords` has any fields that only Python has.
template <client::Listed T>
nb::object InstanceOf(const T& result, nb::dict keywords = {}) {
  client::ForEachField<T>([&](const auto& field, auto member, auto /*read*/) {
    if (field.python == client::kHidden) return;
    const auto& value = result.*member;
    const bool keep = field.For(result, value) == client::IfEmpty::kKeep;
    SetKeyword(field.python, keep ? ToPython(value) : nb::none(), keywords);
  });
  return ResultType(client::FieldList<T>::kName)(**keywords);
}

template <client::Listed T>
nb::object ToPython(const T& result) {
  return InstanceOf(result);
}

}  // namespace tensorkeep::python

#endif  // TENSORKEEP_PYTHON_NATIVE_RESULTS_H_
