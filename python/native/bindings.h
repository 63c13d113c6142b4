// The parts of the module. tensorkeep/_native.pyi gives what they define.

#ifndef TENSORKEEP_PYTHON_NATIVE_BINDINGS_H_
#define TENSORKEEP_PYTHON_NATIVE_BINDINGS_H_

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "python/native/call.h"
#include "python/native/results.h"
#include "tensorkeep/client/client.h"

namespace tensorkeep::python {

using client::CallOptions;

struct ClientHandle {
  std::shared_ptr<const Client> client;

  const Client* operator->() const { return client.get(); }

  client::ReadOptions ForReading(const std::string& set,
                                 const CallOptions& call) const {
    return {.set = set, .dtype = dtype, .held = held, .call = call};
  }

  // As in ReadOptions, for every read through this handle.
  std::string dtype;
  std::string held;
};

// A list is returned as a list, though it is a tuple as the field of a result.
nb::object Returned(const auto& result) { return ToPython(result); }
template <typename T>
nb::object Returned(const std::vector<T>& results) {
  return ToList(results);
}

// Makes a Python method of `work`, which runs as Call::Run says. The method
// takes `Args` and then a CallArgs, and converts the result with ToPython.
template <typename Result, typename... Args>
auto Method(Result (*work)(const ClientHandle&, const CallOptions&, Args...)) {
  return [work](const ClientHandle& self, Args... arguments,
                const CallArgs& args) {
    const auto run = [&](const CallOptions& call) {
      return work(self, call, arguments...);
    };
    if constexpr (std::is_same_v<Result, absl::Status>) {
      Call(args).Run(run);
    } else {
      return Returned(Call(args).Run(run));
    }
  };
}

// As Method, for one of Client's own that takes `Args` and then CallOptions.
template <auto kMethod, typename... Args>
auto Forward() {
  return Method(+[](const ClientHandle& self, const CallOptions& call,
                    const Args&... arguments) {
    return (*self.client.*kMethod)(arguments..., call);
  });
}

void BindDlpack(nb::module_& module);
void BindManagement(nb::class_<ClientHandle>& type);
void BindSnapshots(nb::module_& module);
void BindTransfers(nb::class_<ClientHandle>& type);

}  // namespace tensorkeep::python

#endif  // TENSORKEEP_PYTHON_NATIVE_BINDINGS_H_
