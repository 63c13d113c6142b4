// The extension tensorkeep._native: a thin layer over the C++ client, which
// knows addresses and sizes but no framework.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "tensorkeep/client/python/native/bindings.h"
#include "tensorkeep/client/python/native/fork.h"
#include "tensorkeep/client/python/native/memory.h"
#include "tensorkeep/tensor/names.h"
#include "tensorkeep/tensor/strings.h"

namespace tensorkeep::python {
namespace {

void MakeClient(ClientHandle* self, const std::string& address, int streams,
                double connect_timeout, double stall_timeout,
                double retry_timeout) {
  const client::ClientOptions options{
      .streams = streams,
      .connect_timeout = absl::Seconds(connect_timeout),
      .stall_timeout = absl::Seconds(stall_timeout),
      .retry_timeout = absl::Seconds(retry_timeout)};
  new (self) ClientHandle{MakeForkSafe<Client>(address, options)};
}

nb::bytes JoinStrings(const std::vector<nb::bytes>& values) {
  std::vector<std::string> strings;
  strings.reserve(values.size());
  for (const nb::bytes& value : values) {
    strings.emplace_back(value.c_str(), value.size());
  }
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
  BindDlpack(module);
  module.attr("MAX_STREAMS") = client::kMaxStreams;
  module.def("join_strings", JoinStrings);
  module.def("split_strings", SplitStrings);
  module.def("fail_the_exit", FailTheExit);
  module.def("check_write", CheckWrite);
  module.def("check_file_path", [](const std::string& path) {
    OkOrRaise(ValidateFilePath(path));
  });

  nb::class_<ClientHandle> type(module, "Client");
  type.def("__init__", MakeClient);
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
