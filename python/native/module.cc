// The extension tensorkeep._native: a thin layer over the C++ client, which
// knows addresses and sizes but no framework.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "python/native/bindings.h"
#include "python/native/fork.h"
#include "python/native/memory.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/base/text.h"
#include "tensorkeep/tensor/strings.h"

namespace tensorkeep::python {
namespace {

// Whether it is on, the three files, and the server's name.
using TlsArgs = std::tuple<bool, nb::bytes, nb::bytes, nb::bytes, std::string>;

void MakeClient(ClientHandle* self, const std::string& address, int streams,
                double connect_timeout, double stall_timeout,
                double retry_timeout, const TlsArgs& tls,
                const std::string& token, const nb::bytes& token_file,
                bool plaintext) {
  const auto& [enabled, ca_file, cert_file, key_file, server_name] = tls;
  const client::ClientOptions options{
      .streams = streams,
      .connect_timeout = absl::Seconds(connect_timeout),
      .stall_timeout = absl::Seconds(stall_timeout),
      .retry_timeout = absl::Seconds(retry_timeout),
      .tls = {.enabled = enabled,
              .ca_file = StringOf(ca_file),
              .cert_file = StringOf(cert_file),
              .key_file = StringOf(key_file),
              .server_name = server_name},
      .token = token,
      .token_file = StringOf(token_file),
      .plaintext = plaintext};
  new (self) ClientHandle{MakeForkSafe<Client>(address, options)};
}

nb::bytes JoinStrings(const std::vector<nb::bytes>& values) {
  std::vector<std::string> strings;
  strings.reserve(values.size());
  for (const nb::bytes& value : values) strings.push_back(StringOf(value));
  const std::string encoded = EncodeStrings(strings);
  return nb::bytes(encoded.data(), encoded.size());
}

nb::list SplitStrings(const Memory& memory, const Shape& shape) {
  const Blob blob = ValueOrRaise(Blob::Create(
      {.bytes = memory.buffer->size(), .dtype = DType::kString, .shape = shape},
      *memory.buffer));
  nb::list values;
  for (const std::string_view text :
       DecodeStrings(blob.bytes(), ValueOrRaise(ElementCount(shape)))) {
    values.append(nb::bytes(text.data(), text.size()));
  }
  return values;
}

nb::list NumericDTypes() {
  nb::list rows;
  for (const DTypeInfo& info : AllDTypes()) {
    if (info.kind > DTypeKind::kComplex) continue;
    rows.append(nb::make_tuple(std::string(info.name),
                               8 * info.block_bytes / info.block_elements,
                               static_cast<int>(info.kind)));
  }
  return rows;
}

void CheckWrite(const std::string& ref, const Metadata& metadata) {
  OkOrRaise(ParseWriteRef(ref).status());
  OkOrRaise(ValidateMetadata(metadata));
}

// Nothing that one of Python's exit handlers does can change the exit status,
// short of skipping the other handlers. This acts after all of them.
void FailTheExit() {
  on_exit(
      [](int status, void* /*argument*/) {
        if (status != 0) return;
        static_cast<void>(std::fflush(nullptr));
        _exit(EXIT_FAILURE);
      },
      nullptr);
}

void BindModule(nb::module_& module) {
  // Arrays that are alive at exit are no leak.
  nb::set_leak_warnings(false);
  WatchForks();

  BindMemory(module);
  BindSnapshots(module);
  BindDlpack(module);
  module.attr("MAX_STREAMS") = client::kMaxStreams;
  module.attr("UNLIMITED") = client::kUnlimited;
  module.def("parse_bytes", [](const std::string& text) {
    return ValueOrRaise(ParseBytes(text));
  });
  module.def("numeric_dtypes", NumericDTypes);
  module.def("join_strings", JoinStrings);
  module.def("split_strings", SplitStrings);
  module.def("fail_the_exit", FailTheExit);
  module.def("forked_after_work", ForkedAfterWork);
  module.def("check_write", CheckWrite);
  module.def("model_of", [](const std::string& ref) {
    return ValueOrRaise(Ref::Parse(ref)).model;
  });
  module.def("check_file_path", [](const std::string& path) {
    OkOrRaise(ValidateFilePath(path));
  });

  nb::class_<Flag>(module, "Flag")
      .def(nb::init<>())
      .def("set", [](const Flag& flag) { *flag.is_set = true; })
      .def("is_set", [](const Flag& flag) { return flag.is_set->load(); })
      .def("cancel_this_thread", &Flag::CancelThisThread)
      .def_static("cancels_this_thread", &Flag::CancelsThisThread);

  nb::class_<ClientHandle> type(module, "Client");
  type.def("__init__", MakeClient, nb::arg("address"), nb::arg("streams"),
           nb::arg("connect_timeout"), nb::arg("stall_timeout"),
           nb::arg("retry_timeout"), nb::arg("tls"), nb::arg("token"),
           nb::arg("token_file"), nb::arg("plaintext"));
  type.def_prop_ro("address",
                   [](const ClientHandle& self) { return self->address(); });
  BindTransfers(type);
  BindManagement(type);
}

}  // namespace
}  // namespace tensorkeep::python

// NOLINTNEXTLINE(readability-identifier-naming,performance-*): nanobind's
// macro.
NB_MODULE(_native, module) { tensorkeep::python::BindModule(module); }
